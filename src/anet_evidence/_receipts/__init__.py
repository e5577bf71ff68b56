"""A receipt and all that comes with it. `verify.verify_record` decides; start reading there."""
