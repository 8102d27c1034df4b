// Draws a picture with its faces, and lists them.

const style = getComputedStyle(document.documentElement);
const [VISIBLE, HIDDEN, HEADING] = ["--visible", "--hidden", "--heading"].map((name) => style.getPropertyValue(name));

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
  stroke(edges.map((edge) => edge.map((index) => face.points[index])), `${VISIBLE}99`, width);
  face.points.forEach((point, index) => {
    pen.fillStyle = isHidden(face, index) ? HIDDEN : VISIBLE;
    pen.beginPath();
    pen.arc(...point, 1.5 * width, 0, 2 * Math.PI);
    pen.fill();
  });
  if (face.pose) {
    const [pitch, yaw] = [face.pose.pitch, face.pose.yaw].map((degrees) => (degrees * Math.PI) / 180);
    const [x, y] = [(left + right) / 2, (top + bottom) / 2];
    stroke([[[x, y], [x - size * Math.sin(yaw), y - size * Math.sin(pitch) * Math.cos(yaw)]]], HEADING, 2.5 * width);
  }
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
