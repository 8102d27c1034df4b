// Sends the camera's frames, or a photo, to the server and shows each with its own answer.
// One task runs at a time. A new one aborts the last, and clears all that it showed.

import { closeCamera, frames, openCamera } from "./camera.js";
import { describe, draw, list } from "./overlay.js";
import { clearPlots, plot } from "./plots.js";

const FRAME_SIDE = 1280;
const PHOTO_SIDE = 2560;
// Milliseconds
const FRAME_PATIENCE = 3000;
const PHOTO_PATIENCE = 20000;
const RETRY_PAUSE = 1000;
const NO_ANSWER = "The server does not answer. Start facefit live again, and this page will go on by itself.";
const NO_MESH = "This model has no mesh. Start facefit live without --model to see one.";

const element = (id) => document.getElementById(id);
let running = new AbortController();
let isCameraOn = false;
let photo = null;
let meshEdges = null;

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

// Gives null, after a pause, if the server is away.
async function fit(path, query, picture, patience, signal) {
  // toBlob would wait for the browser to be idle, which costs frames.
  const encoded = atob(picture.toDataURL("image/jpeg", 0.92).split(",")[1]);
  const body = new Uint8Array(encoded.length).map((_, index) => encoded.charCodeAt(index));
  const switches = { any_rotation: element("turned").checked, mesh: element("mesh").checked };
  const address = `${path}?${new URLSearchParams({ ...query, ...switches })}`;
  const options = { method: "POST", body, signal: AbortSignal.any([signal, AbortSignal.timeout(patience)]) };
  const [response, answer] = await fetch(address, options).then(async (r) => [r, await r.json()]).catch(() => []);
  if (response?.ok && switches.mesh) meshEdges ??= await fetch("mesh").then((r) => r.json()).catch(() => null);
  signal.throwIfAborted();
  if (response?.ok) return answer;
  if (response) throw new Error(`The server refused the picture: ${answer.detail}.`);
  clear(NO_ANSWER);
  await new Promise((resolve) => setTimeout(resolve, RETRY_PAUSE));
  signal.throwIfAborted();
  return null;
}

function show(picture, answer, mirrored, pace) {
  [element("view").hidden, element("hint").hidden] = [false, true];
  draw(element("view"), picture, answer.faces, { points: answer.edges, mesh: meshEdges ?? [] }, mirrored);
  describe(element("whole"), answer.faces);
  list(element("faces"), answer.faces);
  const count = `${answer.faces.length} ${answer.noun}${answer.faces.length === 1 ? "" : "s"}`;
  element("speed").textContent = `${count} in ${answer.milliseconds.toFixed(1)} ms${pace}`;
  element("problem").textContent = element("mesh").checked && !answer.has_mesh ? NO_MESH : "";
}

function clear(problem = "") {
  [element("view").hidden, element("hint").hidden] = [true, Boolean(problem)];
  list(element("faces"), []);
  describe(element("whole"), []);
  clearPlots(element("plots"));
  element("speed").textContent = "";
  element("problem").textContent = problem;
}

// One frame is under way at a time, so a slow connection drops frames and never falls behind.
async function runCamera(signal) {
  element("speed").textContent = "Waiting for the camera…";
  const media = await openCamera();
  signal.addEventListener("abort", () => closeCamera(media));
  if (signal.aborted) return closeCamera(media);
  const stream = crypto.randomUUID();
  let recent = [];
  for await (const video of frames(media, signal)) {
    const time = performance.now() / 1000;
    const picture = capture(video, video.videoWidth, video.videoHeight, FRAME_SIDE);
    const answer = await fit("frame", { stream, time }, picture, FRAME_PATIENCE, signal);
    recent = answer ? [...recent.slice(-29), time] : [];
    if (!answer) continue;
    const pace = recent.length > 1 ? `, ${Math.round((recent.length - 1) / (time - recent[0]))} frames a second` : "";
    show(picture, answer, element("mirror").checked, pace);
    plot(element("plots"), answer.faces, time);
  }
}

async function showPhoto(signal) {
  const { name } = photo;
  element("speed").textContent = `Looking at ${name}…`;
  const bitmap = await createImageBitmap(photo).catch(() => {
    throw new Error(`${name} is not a picture that this browser can read. Choose a JPEG or a PNG file.`);
  });
  const picture = capture(bitmap, bitmap.width, bitmap.height, PHOTO_SIDE);
  let answer = null;
  while (!answer) answer = await fit("photo", {}, picture, PHOTO_PATIENCE, signal);
  show(picture, answer, false, "");
}

// Without a task it only stops.
function start(task, problem) {
  running.abort();
  const { signal } = (running = new AbortController());
  isCameraOn = task === runCamera;
  if (task !== showPhoto) photo = null;
  element("camera").textContent = isCameraOn ? "Stop camera" : "Start camera";
  clear(problem);
  task?.(signal).catch((error) => signal.aborted || start(null, error.message));
}

function choose(file) {
  if (!file) return;
  photo = file;
  start(showPhoto);
}

element("camera").onclick = () => start(isCameraOn ? null : runCamera);
element("turned").onchange = element("mesh").onchange = () => photo && start(showPhoto);
element("choose").onclick = () => element("file").click();
element("file").onchange = ({ target }) => {
  choose(target.files[0]);
  target.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  choose(event.dataTransfer.files[0]);
};
