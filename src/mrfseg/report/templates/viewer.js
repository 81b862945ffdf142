// Draws each canvas of the page from the arrays of viewer.py. All share one cursor and one zoom.
// Axis 0 runs into the screen, 1 down and 2 across; plane n shows the two axes other than n.
const TYPES = { uint8: Uint8Array, uint16: Uint16Array, uint32: Uint32Array, float32: Float32Array };
const MOVES = { ArrowUp: [0, -1], ArrowDown: [0, 1], ArrowLeft: [1, -1], ArrowRight: [1, 1] };
const FEWEST_PIXELS = 8, DRAG = 4, WHITE = [255, 255, 255];

const { axes, bands, layers, channels, keys, colours, outlined, heat, box } = data;
const shape = axes.map((axis) => axis.places.length);
const strides = [shape[1] * shape[2], shape[2], 1];
const canvases = [...document.querySelectorAll("canvas")];
const control = (id) => document.getElementById(id);
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));
const palette = colours.map(rgb);
const own = new Map(Object.entries(keys).map(([code, [hex]]) => [+code, rgb(hex)]));
const cursor = [...data.start];
const centre = [0.5, 0.5, 0.5]; // Of what is in view, as a share of each axis.
let showsCursor = shape[0] > 1;

const zoom = () => 2 ** control("zoom").value;
const planeOf = (canvas) => +(canvas.dataset.plane ?? control("plane")?.value ?? 0);
const axesOf = (canvas) => [0, 1, 2].filter((axis) => axis !== planeOf(canvas));
const startOf = (axis) => clamp(centre[axis] - 0.5 / zoom(), 0, 1 - 1 / zoom());

async function unpack(array) {
  const text = atob(array.bytes), deflated = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) deflated[at] = text.charCodeAt(at);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const changes = new Uint8Array(await new Response(stream).arrayBuffer());
  const width = TYPES[array.type].BYTES_PER_ELEMENT, bytes = new Uint8Array(changes.length);
  for (let place = 0, from = 0, last = 0; place < width; place++) {
    for (let at = place; at < bytes.length; at += width) last = bytes[at] = (last + changes[from++]) & 255;
  }
  array.values = new TYPES[array.type](bytes.buffer);
}

// A painter sets the four bytes at `to` from the pixel at `at`. `before` lists its earlier neighbours.
function paintImage(pixels, to, at) {
  for (let channel = 0; channel < 3; channel++) {
    const { values, offset, black, white } = bands[channels[channel]];
    pixels[to + channel] = ((values[at] + offset - black) * 255) / (white - black || 1);
  }
  pixels[to + 3] = 255;
}

function greyPainter(brightness) {
  return (pixels, to, at) => {
    paintImage(pixels, to, at);
    pixels.fill((brightness * (pixels[to] + pixels[to + 1] + pixels[to + 2])) / 3, to, to + 3);
  };
}

function heatPainter({ values, offset }) {
  return (pixels, to, at) => {
    const level = Math.min((values[at] + offset) / heat.top, 1);
    pixels[to] = 255;
    pixels[to + 1] = 60 + 180 * level;
    pixels[to + 3] = 255 * Math.sqrt(level);
  };
}

function labelPainter({ values, offset }, isOutlined, isRimmed) {
  return (pixels, to, at, above, left) => {
    const code = values[at] + offset;
    const isEdge = values[above] !== values[at] || values[left] !== values[at];
    if (!code && !(isRimmed && isEdge)) return;
    const colour = !code || (isOutlined && isEdge) ? WHITE : (own.get(code) ?? palette[(code - 1) % 255]);
    [pixels[to], pixels[to + 1], pixels[to + 2], pixels[to + 3]] = [colour[0], colour[1], colour[2], 255];
  };
}

const painted = new Map();

// The slice through the cursor, one canvas pixel for each that is stored.
function slice(canvas, name, paint) {
  const plane = planeOf(canvas), [down, across] = axesOf(canvas), id = `${plane} ${name}`;
  if (painted.get(id)?.place === cursor[plane]) return painted.get(id).sheet;
  const picture = new ImageData(shape[across], shape[down]), pixels = picture.data;
  for (let row = 0, to = 0; row < shape[down]; row++) {
    for (let column = 0; column < shape[across]; column++, to += 4) {
      const at = cursor[plane] * strides[plane] + row * strides[down] + column * strides[across];
      paint(pixels, to, at, row ? at - strides[down] : at, column ? at - strides[across] : at);
    }
  }
  const sheet = Object.assign(document.createElement("canvas"), { width: shape[across], height: shape[down] });
  sheet.getContext("2d").putImageData(picture, 0, 0);
  painted.set(id, { place: cursor[plane], sheet });
  return sheet;
}

function draw(canvas) {
  const [down, across] = axesOf(canvas), name = canvas.dataset.layer, plane = planeOf(canvas);
  canvas.style.setProperty("--aspect", axes[across].size / axes[down].size);
  const width = (canvas.width = Math.ceil(canvas.clientWidth * devicePixelRatio));
  const height = (canvas.height = Math.ceil(canvas.clientHeight * devicePixelRatio));
  const x = (column) => (column / shape[across] - startOf(across)) * zoom() * width;
  const y = (row) => (row / shape[down] - startOf(down)) * zoom() * height;
  const pen = canvas.getContext("2d"), opacity = control("opacity").value / 100;
  pen.imageSmoothingEnabled = width * zoom() < 2 * shape[across];
  const lay = (sheet, alpha) => {
    pen.globalAlpha = Math.min(alpha, 1);
    pen.drawImage(sheet, x(0), y(0), width * zoom(), height * zoom());
    pen.globalAlpha = 1;
  };
  const outline = (path) => {
    for (const [shade, thickness] of [["black", 3], ["white", 1]]) {
      Object.assign(pen, { strokeStyle: shade, lineWidth: thickness * devicePixelRatio }).stroke(path);
    }
  };

  if (name === heat.layer) {
    lay(slice(canvas, "dim image", greyPainter(0.6)), 1);
    lay(slice(canvas, name, heatPainter(layers[name])), 2 * opacity);
  } else {
    lay(slice(canvas, "image", paintImage), 1);
    // The image's own colours would muddy those of the labels.
    if (name && bands.length > 1) lay(slice(canvas, "grey image", greyPainter(1)), 1.5 * opacity);
    if (name) lay(slice(canvas, name, labelPainter(layers[name], outlined, false)), opacity);
  }
  if (control("marks")?.checked) {
    if (layers.strokes) lay(slice(canvas, "strokes", labelPainter(layers.strokes, false, true)), 1);
    if (box && box[plane][0] <= cursor[plane] && cursor[plane] < box[plane][1]) {
      const [left, right] = box[across].map(x), [top, bottom] = box[down].map(y), path = new Path2D();
      path.rect(left, top, right - left, bottom - top);
      outline(path);
    }
  }
  if (showsCursor) {
    const middle = [x(cursor[across] + 0.5), y(cursor[down] + 0.5)], path = new Path2D();
    const gap = Math.max((x(1) - x(0)) / 2, 3 * devicePixelRatio), reach = gap + 8 * devicePixelRatio;
    for (const [right, lower] of [[1, 0], [-1, 0], [0, 1], [0, -1]]) {
      path.moveTo(middle[0] + right * gap, middle[1] + lower * gap);
      path.lineTo(middle[0] + right * reach, middle[1] + lower * reach);
    }
    outline(path);
  }
}

function readOut(place) {
  const at = place.reduce((sum, index, axis) => sum + index * strides[axis], 0);
  const where = axes.map(({ name, places }, axis) => name && `${name} ${places[place[axis]]}`);
  const parts = [where.filter(Boolean).sort().join(", ")];
  for (const { name, values, offset, type } of bands) {
    const digits = offset ? clamp(4 + Math.ceil(Math.log10(Math.abs(offset / values[at]))), 4, 15) : 4;
    const value = type === "float32" ? +(values[at] + offset).toPrecision(digits) : values[at] + offset;
    parts.push(`${bands.length > 1 ? name : "value"} ${value}`);
  }
  let isLabelled = false;
  for (const name of new Set(canvases.map((canvas) => canvas.dataset.layer).filter(Boolean))) {
    const code = layers[name].values[at] + layers[name].offset;
    if (name !== heat.layer) {
      parts.push(`${name} ${code ? (keys[code]?.[1] ?? code) : "none"}`);
      isLabelled ||= code > 0;
    } else if (isLabelled) {
      parts.push(heat.opposite ? `${heat.opposite} ${100 - code}%` : `${name} ${code}`);
    }
  }
  control("readout").value = parts.join("; ");
}

function refresh() {
  control("zoom").nextElementSibling.value = `${+zoom().toFixed(1)}\u00d7`;
  control("zoom").ariaValueText = `${+zoom().toFixed(1)} times`;
  document.body.classList.toggle("zoomed", zoom() > 1);
  for (const slider of document.querySelectorAll("[data-axis]")) {
    const axis = +slider.dataset.axis;
    slider.value = cursor[axis];
    slider.ariaValueText = slider.nextElementSibling.value = axes[axis].places[cursor[axis]];
    slider.parentElement.hidden = control("plane") ? +control("plane").value !== axis : false;
  }
  canvases.forEach(draw);
  readOut(cursor);
}

// Zoom by `doublings`, and keep this pixel where it is on the screen.
function zoomAround(place, doublings) {
  const shares = place.map((index, axis) => (index + 0.5) / shape[axis]);
  const onScreen = shares.map((share, axis) => (share - startOf(axis)) * zoom());
  control("zoom").value = +control("zoom").value + doublings;
  shares.forEach((share, axis) => (centre[axis] = share + (0.5 - onScreen[axis]) / zoom()));
}

function follow(axis) {
  const share = (cursor[axis] + 0.5) / shape[axis];
  if (share < startOf(axis) || share > startOf(axis) + 1 / zoom()) centre[axis] = share;
}

function placeOf({ target: canvas, offsetX, offsetY }) {
  const place = [...cursor], shares = [offsetY / canvas.clientHeight, offsetX / canvas.clientWidth];
  axesOf(canvas).forEach((axis, n) => {
    place[axis] = clamp(Math.floor((startOf(axis) + shares[n] / zoom()) * shape[axis]), 0, shape[axis] - 1);
  });
  return place;
}

function listen(canvas) {
  let grip = null;
  canvas.onpointerdown = (event) => {
    grip = { at: [event.clientY, event.clientX], starts: axesOf(canvas).map(startOf), moved: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!grip) return readOut(placeOf(event));
    const shifts = [event.clientY - grip.at[0], event.clientX - grip.at[1]];
    if (!(grip.moved ||= Math.hypot(...shifts) > DRAG)) return;
    const sides = [canvas.clientHeight, canvas.clientWidth];
    axesOf(canvas).forEach((axis, n) => (centre[axis] = grip.starts[n] + (0.5 - shifts[n] / sides[n]) / zoom()));
    refresh();
  };
  canvas.onpointerup = (event) => {
    if (grip && !grip.moved) {
      Object.assign(cursor, placeOf(event));
      showsCursor = true;
      refresh();
    }
    grip = null;
  };
  canvas.onpointercancel = () => (grip = null);
  canvas.onpointerleave = () => readOut(cursor);
  canvas.onwheel = (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // The plain wheel scrolls the page.
    event.preventDefault();
    zoomAround(placeOf(event), -clamp(event.deltaY / 50, -0.5, 0.5));
    refresh();
  };
  canvas.onkeydown = (event) => {
    const deeper = shape[planeOf(canvas)] > 1 && { PageUp: -1, PageDown: 1 }[event.key];
    const closer = { "+": 1, "=": 1, "-": -1 }[event.key], move = MOVES[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey || !(deeper || closer || move)) return;
    event.preventDefault();
    if (closer) {
      zoomAround(cursor, closer);
    } else {
      const [axis, way] = move ? [axesOf(canvas)[move[0]], move[1]] : [planeOf(canvas), deeper];
      cursor[axis] = clamp(cursor[axis] + way * (event.shiftKey ? 10 : 1), 0, shape[axis] - 1);
      follow(axis);
    }
    showsCursor = true;
    refresh();
  };
}

await Promise.all([...bands, ...Object.values(layers)].map(unpack));
control("zoom").max = Math.max(Math.ceil(Math.log2(Math.max(...shape) / FEWEST_PIXELS)), 1);
canvases.forEach(listen);
addEventListener("resize", refresh);
addEventListener("input", ({ target }) => {
  const axis = target.dataset.axis;
  if (axis) {
    cursor[axis] = +target.value;
    follow(axis);
  } else if (target.id === "zoom") {
    cursor.forEach((index, each) => (centre[each] = (index + 0.5) / shape[each]));
  }
  refresh();
});
refresh();
document.body.classList.add("drawn");
