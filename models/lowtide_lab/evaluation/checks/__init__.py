"""The default bundle's targets, which its model card reports."""
