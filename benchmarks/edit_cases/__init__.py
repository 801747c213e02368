"""The edited copies that edits.py judges. Nothing here uses mltool."""
