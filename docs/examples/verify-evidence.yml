# Copy to .github/workflows/. It expects a checkout of this project in tools/anet-evidence.
name: Verify evidence
on: [push, pull_request]
permissions:
  contents: read

jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with:
          submodules: true
      - uses: ./tools/anet-evidence
        with:
          paths: evidence
          trust: trust
          artifact: dist/app.tgz
          options: |
            # The file must answer the request that is in the repository.
            --goal @request.txt
          junit: evidence.xml
          html: evidence.html
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: evidence-reports
          path: |
            evidence.xml
            evidence.html
