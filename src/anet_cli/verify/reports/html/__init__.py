"""--html: one self-contained page, the same for the same inputs, that makes no request.

The verdict, every failure and the summaries are plain HTML. The list of all items is packed data, which
report.js filters and shows. `items` and `details` describe one finding, `batch` does that for many on a
worker, `survey` gathers the batches, and `sections` and `page` write the page.
"""
