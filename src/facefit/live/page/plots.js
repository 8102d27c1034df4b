// The last seconds of the main face's eyes, mouth and head.

const SECONDS = 10;
const [WIDTH, PANEL] = [800, 150];
const COLOURS = ["#00e6aa", "#5b9bff", "#ffc857"];
const PANELS = [
  { title: "Eyes", names: ["left", "right"], range: [0, 0.5], of: (face) => face.eye_openness },
  { title: "Mouth", names: [], range: [0, 0.7], of: (face) => face.mouth_opening },
  { title: "Head", names: ["pitch", "yaw", "roll"], range: [-50, 50], of: (face) => face.pose && Object.values(face.pose) },
];

const width = (face) => face.box[2] - face.box[0];
let history = [];

export function clearPlots(canvas) {
  history = [];
  canvas.hidden = true;
}

export function plot(canvas, faces, time) {
  const followed = faces.find((face) => face.id === history.findLast((moment) => moment.face)?.face.id);
  const face = followed ?? faces.toSorted((a, b) => width(b) - width(a))[0];
  history = [...history.filter((moment) => moment.time > time - SECONDS), { time, face }];
  const panels = PANELS.filter((panel) => history.some((moment) => moment.face && panel.of(moment.face)));
  [canvas.width, canvas.height, canvas.hidden] = [WIDTH, PANEL * panels.length, !panels.length];
  const pen = canvas.getContext("2d");
  [pen.font, pen.lineWidth] = ["26px sans-serif", 3];
  for (const { title, names, range: [low, high], of } of panels) {
    pen.fillStyle = "#0b0d10";
    pen.fillRect(0, 4, WIDTH, PANEL - 8);
    pen.fillStyle = "#9aa4b2";
    pen.fillText(title, 10, 32);
    for (let line = 0; line < Math.max(names.length, 1); line++) {
      pen.fillStyle = pen.strokeStyle = COLOURS[line];
      pen.fillText(names[line] ?? "", 110 + 90 * line, 32);
      pen.beginPath();
      let last;
      for (const moment of history) {
        const share = moment.face && Math.min(Math.max((of(moment.face)?.[line] - low) / (high - low), 0), 1);
        const place = [WIDTH * (1 - (time - moment.time) / SECONDS), PANEL - 8 - share * (PANEL - 16)];
        if (moment.face) pen[last?.id === moment.face.id ? "lineTo" : "moveTo"](...place);
        last = moment.face;
      }
      pen.stroke();
    }
    pen.translate(0, PANEL);
  }
}
