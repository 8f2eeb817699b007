// Draws a camera's picture and its tracks on a canvas.

const TRACK = "#4ff0d2", LINE = "#ffd23f", SHADE = "#11181c";

export async function drawStill(canvas, still, { withLine }) {
  const bytes = Uint8Array.from(atob(still.jpeg), (character) => character.charCodeAt(0));
  const picture = await createImageBitmap(new Blob([bytes], { type: "image/jpeg" }));
  const { width, height } = picture;
  Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d");
  pen.drawImage(picture, 0, 0);
  picture.close();

  const stroke = (points, colour) => {
    pen.beginPath();
    for (const [x, y] of points) pen.lineTo(x * width, y * height);
    pen.strokeStyle = colour;
    pen.stroke();
  };
  Object.assign(pen, { lineWidth: Math.max(width / 240, 1.5), lineJoin: "round", font: "600 15px system-ui" });
  if (withLine && still.line) stroke(still.line, LINE);
  for (const { track, box: [x, y, w, h], path } of still.tracks) {
    stroke(path, `${TRACK}99`);
    stroke([[x, y], [x + w, y], [x + w, y + h], [x, y + h], [x, y]], TRACK);
    const left = x * width - pen.lineWidth / 2, top = y * height;
    pen.fillStyle = TRACK;
    pen.fillRect(left, top - 19, pen.measureText(track).width + 10, 19);
    pen.fillStyle = SHADE;
    pen.fillText(track, left + 5, top - 4);
  }
}

export function clearStill(canvas) {
  canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
}
