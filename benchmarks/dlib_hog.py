"""dlib's HOG detector for peers.py, in whichever Python has dlib: a .npy of grey frames in, JSON out."""

import json
import sys
import time

import dlib
import numpy as np

detector = dlib.get_frontal_face_detector()
results = []
for gray in np.load(sys.argv[1]):
    start = time.process_time()
    # Its window is 80 px, so one doubling finds faces from 40 px.
    found = detector(gray, 1)
    results.append((time.process_time() - start, [(r.left(), r.top(), r.width(), r.height()) for r in found]))
json.dump(results, sys.stdout)
