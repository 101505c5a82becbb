import os

# As the program does before it imports OpenCV, since most tests run its commands in this process.
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")
