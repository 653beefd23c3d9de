import os

# Both open galleries on disk.
collect_ignore = [] if os.name == "posix" else ["test_files.py", "test_gallery_format.py"]
