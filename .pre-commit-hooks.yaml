- id: anet-verify
  name: Verify ANet evidence
  description: Checks the folder evidence/ as a whole, since one file can contradict another. Set `args` for others.
  entry: anet-verify
  args: [evidence]
  language: python
  pass_filenames: false
  always_run: true
