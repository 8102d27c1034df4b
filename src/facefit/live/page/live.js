// Sends the camera's frames, or a photo, to the server and shows each with its own answer.

import { draw, list } from "./overlay.js";

const FRAME_SIDE = 1280;
const PHOTO_SIDE = 2560;

const element = (id) => document.getElementById(id);
const edges = fetch("edges").then((response) => response.json());
let camera = null;

function capture(source, width, height, side) {
  const scale = Math.min(1, side / Math.max(width, height));
  const picture = document.createElement("canvas");
  [picture.width, picture.height] = [width, height].map((length) => Math.max(1, Math.round(length * scale)));
  const pen = picture.getContext("2d", { willReadFrequently: true });
  [pen.fillStyle, pen.imageSmoothingQuality] = ["white", "high"];
  pen.fillRect(0, 0, picture.width, picture.height);
  pen.drawImage(source, 0, 0, picture.width, picture.height);
  return picture;
}

async function fit(address, picture) {
  // toBlob would wait for the browser to be idle, which costs frames.
  const encoded = atob(picture.toDataURL("image/jpeg", 0.92).split(",")[1]);
  const body = new Uint8Array(encoded.length).map((_, index) => encoded.charCodeAt(index));
  const response = await fetch(address, { method: "POST", body }).catch(() => {
    throw new Error("The server does not answer. Is facefit live still running?");
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.detail);
  return { ...answer, edges: await edges };
}

function show(picture, answer, mirrored, pace) {
  draw(element("view"), picture, answer.faces, answer.edges, mirrored);
  list(element("faces"), answer.faces);
  [element("view").hidden, element("hint").hidden] = [false, true];
  const count = answer.faces.length === 1 ? "1 face" : `${answer.faces.length} faces`;
  element("speed").textContent = `${count} in ${answer.milliseconds.toFixed(1)} ms${pace}`;
}

function stopCamera() {
  camera?.getTracks().forEach((track) => track.stop());
  camera = null;
  element("camera").textContent = "Start camera";
}

// One frame is under way at a time, so a slow connection drops frames and never falls behind.
async function runCamera() {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the camera only on localhost or over HTTPS.");
  const media = await navigator.mediaDevices.getUserMedia({ video: { facingMode: "user" } }).catch((error) => {
    throw new Error(`The camera is not available: ${error.message}`);
  });
  stopCamera();
  camera = media;
  element("camera").textContent = "Stop camera";
  media.getTracks()[0].onended = stopCamera;
  const video = Object.assign(document.createElement("video"), { srcObject: media, muted: true, playsInline: true });
  await video.play();
  const stream = crypto.randomUUID();
  const nextFrame = () => new Promise((resolve) => video.requestVideoFrameCallback(resolve));
  const recent = [];
  for (let arrival = nextFrame(); camera === media; ) {
    await arrival;
    arrival = nextFrame();
    const time = performance.now() / 1000;
    const picture = capture(video, video.videoWidth, video.videoHeight, FRAME_SIDE);
    const answer = await fit(`frame?stream=${stream}&time=${time}`, picture);
    if (recent.push(time) > 30) recent.shift();
    const pace = recent.length > 1 ? `, ${Math.round((recent.length - 1) / (time - recent[0]))} frames a second` : "";
    if (camera === media) show(picture, answer, element("mirror").checked, pace);
  }
}

async function showPhoto(file) {
  if (!file) return;
  stopCamera();
  const photo = await createImageBitmap(file).catch(() => {
    throw new Error(`${file.name} is not a picture that this browser can read.`);
  });
  const picture = capture(photo, photo.width, photo.height, PHOTO_SIDE);
  show(picture, await fit("photo", picture), false, "");
}

function attempt(task) {
  element("problem").textContent = "";
  task.catch((error) => {
    stopCamera();
    element("problem").textContent = error.message;
  });
}

element("camera").onclick = () => (camera ? stopCamera() : attempt(runCamera()));
element("choose").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  attempt(showPhoto(target.files[0]));
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  attempt(showPhoto(event.dataTransfer.files[0]));
};
