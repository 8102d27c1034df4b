// Opens the camera, and says in our own words what went wrong and what to do.

const SILENCE = 4000; // milliseconds without a frame
const AGAIN = "then press Start camera";
const CAUSES = {
  NotAllowedError: `This page may not use the camera. Allow it in the browser's site settings, ${AGAIN}.`,
  NotFoundError: `No camera was found. Connect one, ${AGAIN}; or choose a photo.`,
  NotReadableError: `The camera is busy. Close the program that uses it, ${AGAIN}.`,
};

export async function openCamera() {
  if (!navigator.mediaDevices) {
    throw new Error("Browsers allow the camera only on localhost or over HTTPS. Forward the port, or choose a photo.");
  }
  return navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } }).catch((error) => {
    throw new Error(CAUSES[error.name] ?? `The camera did not start (${error.message}). Reconnect it, ${AGAIN}.`);
  });
}

export const closeCamera = (media) => media.getTracks().forEach((track) => track.stop());

// Gives the video element each time that it shows a new frame, until `signal` aborts.
export async function* frames(media, signal) {
  const video = Object.assign(document.createElement("video"), { srcObject: media, muted: true, playsInline: true });
  const [track] = media.getTracks();
  let wake;
  let isFresh = false;
  const onFrame = () => {
    isFresh = true;
    video.requestVideoFrameCallback(onFrame);
    wake?.();
  };
  video.requestVideoFrameCallback(onFrame);
  track.onended = () => wake?.();
  video.play().catch(() => {}); // a camera that does not play is silent, which is reported below
  while (!signal.aborted) {
    const wasHidden = document.hidden; // a hidden page gets no frames
    if (!isFresh && track.readyState === "live") {
      let timer;
      await new Promise((resolve) => ([wake, timer] = [resolve, setTimeout(resolve, SILENCE)]));
      clearTimeout(timer);
    }
    if (track.readyState !== "live") throw new Error(`The camera was disconnected. Connect it, ${AGAIN}.`);
    if (isFresh) {
      isFresh = false;
      yield video;
    } else if (!wasHidden && !document.hidden) {
      throw new Error(`The camera sends no picture. Check that it is on and connected, ${AGAIN}.`);
    }
  }
}
