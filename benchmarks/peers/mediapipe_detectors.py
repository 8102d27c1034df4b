"""MediaPipe's short-range and full-range face detectors: the share of pictures in which each finds a face."""

import pickle
import sys
from pathlib import Path

import numpy as np
from mediapipe.python.solutions.face_detection import FaceDetection

exchange = Path(sys.argv[1])
pictures = pickle.loads(exchange.read_bytes())
shares = []
for model in range(2):
    with FaceDetection(model_selection=model) as detector:
        shares.append(float(np.mean([bool(detector.process(picture).detections) for picture in pictures])))
exchange.write_bytes(pickle.dumps(shares))
