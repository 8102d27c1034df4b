// Draws a picture with its faces, and lists them.

const style = getComputedStyle(document.documentElement);
const [VISIBLE, HIDDEN, HEADING] = ["--visible", "--hidden", "--heading"].map((name) => style.getPropertyValue(name));
const GAZE = "#ffffff";
const SHOWN_EXPRESSIONS = 3;

const isHidden = (face, index) => face.occlusion?.[index] > 0.5;
const label = (face) => face.id ?? face.face;

export function draw(view, picture, faces, edges, mirrored) {
  const zoom = Math.max(1, 1280 / Math.max(picture.width, picture.height)); // keeps thin lines sharp
  [view.width, view.height] = [picture.width * zoom, picture.height * zoom];
  const pen = view.getContext("2d");
  pen.save();
  pen.setTransform(mirrored ? -zoom : zoom, 0, 0, zoom, mirrored ? view.width : 0, 0);
  pen.drawImage(picture, 0, 0);
  pen.translate(0.5, 0.5); // a canvas puts pixel centres at halves
  const { width, height } = view.getBoundingClientRect();
  const screenPixel = Math.max(picture.width / width, picture.height / height);
  for (const face of faces) drawFace(pen, face, edges, screenPixel);
  pen.restore();
  pen.font = `bold ${15 * screenPixel * zoom}px sans-serif`;
  [pen.fillStyle, pen.lineWidth] = ["white", 2 * screenPixel * zoom];
  for (const face of faces) {
    const [left, top, right] = face.box.map((value) => value * zoom);
    const text = [label(face), mirrored ? view.width - right : left, top - view.width / 100];
    pen.strokeText(...text);
    pen.fillText(...text);
  }
}

function drawFace(pen, face, edges, thinnest) {
  const [left, top, right, bottom] = face.box;
  const size = Math.sqrt((right - left) * (bottom - top));
  const width = Math.max(size / 150, thinnest);
  const stroke = (lines, colour, thickness) => {
    [pen.strokeStyle, pen.lineWidth] = [colour, thickness];
    pen.beginPath();
    for (const [from, to] of lines) {
      pen.moveTo(...from);
      pen.lineTo(...to);
    }
    pen.stroke();
  };
  // Where a head or an eye at (x, y) points.
  const ray = (x, y, angles, length) => {
    const [pitch, yaw] = [angles.pitch, angles.yaw].map((degrees) => (degrees * Math.PI) / 180);
    return [[x, y], [x - length * Math.sin(yaw), y - length * Math.sin(pitch) * Math.cos(yaw)]];
  };
  if (face.mesh) {
    stroke(edges.mesh.map((edge) => edge.map((index) => face.mesh[index].slice(0, 2))), "#ffffff55", width / 2);
    for (const [x, y, radius] of face.irises.filter(([x]) => x !== null)) {
      stroke([ray(x, y, face.gaze, size / 2)], GAZE, width);
      pen.beginPath();
      pen.arc(x, y, radius, 0, 2 * Math.PI);
      pen.stroke();
    }
  }
  stroke(edges.points.map((edge) => edge.map((index) => face.points[index])), `${VISIBLE}99`, width);
  face.points.forEach((point, index) => {
    pen.fillStyle = isHidden(face, index) ? HIDDEN : VISIBLE;
    pen.beginPath();
    pen.arc(...point, 1.5 * width, 0, 2 * Math.PI);
    pen.fill();
  });
  if (face.pose) stroke([ray((left + right) / 2, (top + bottom) / 2, face.pose, size)], HEADING, 2.5 * width);
}

export function list(table, faces) {
  table.replaceChildren();
  for (const face of faces) {
    const angles = ["pitch", "yaw", "roll"].map((name) => (face.pose ? `${Math.round(face.pose[name])}°` : "–"));
    const hidden = face.occlusion ? face.points.filter((_, index) => isHidden(face, index)).length : "–";
    const row = table.insertRow();
    for (const text of [label(face), face.confidence.toFixed(2), ...angles, hidden]) {
      row.insertCell().textContent = text;
    }
  }
}

// A line for each face with a mesh: how far away it is, where it looks, and its strongest expressions.
export function describe(lines, faces) {
  lines.replaceChildren();
  for (const face of faces.filter((face) => face.mesh)) {
    const { pitch, yaw } = face.gaze;
    const gaze = pitch === null ? "eyes not seen" : `gaze ${Math.round(pitch)}°, ${Math.round(yaw)}°`;
    const strongest = Object.entries(face.expressions).sort((a, b) => b[1] - a[1]).slice(0, SHOWN_EXPRESSIONS);
    const expressions = strongest.map(([name, value]) => `${name} ${value.toFixed(2)}`).join(", ");
    const line = lines.appendChild(document.createElement("li"));
    line.textContent = `Face ${label(face)}: about ${Math.round(face.position.z / 10)} cm away; ${gaze}; ${expressions}`;
  }
}
