// Draws the cells with a depth buffer on a plain canvas, so it needs no graphics card.
// The axes are the image's: x to the right, y down, z away from the viewer.
(() => {
  const [data, zoom, peel, pointed] =
    ["scenes", "zoom", "peel", "pointed"].map((id) => document.getElementById(id));
  const bytes = (text) => Uint8Array.from(atob(text), (c) => c.charCodeAt(0)).buffer;
  const dot = (row, v, at = 0) => row[0] * v[at] + row[1] * v[at + 1] + row[2] * v[at + 2];

  function unpack(cell) {
    const points = new Uint16Array(bytes(cell.vertices));
    const triangles = new (cell.wide ? Uint32Array : Uint16Array)(bytes(cell.triangles));
    const normals = new Float32Array(points.length);
    for (let t = 0; t < triangles.length; t += 3) {
      const a = 3 * triangles[t], b = 3 * triangles[t + 1], c = 3 * triangles[t + 2];
      for (let k = 0; k < 3; k++) {
        const i = (k + 1) % 3, j = (k + 2) % 3;
        const part = (points[b + i] - points[a + i]) * (points[c + j] - points[a + j])
          - (points[b + j] - points[a + j]) * (points[c + i] - points[a + i]);
        normals[a + k] += part;
        normals[b + k] += part;
        normals[c + k] += part;
      }
    }
    const centre = [0, 0, 0];
    for (let v = 0; v < points.length; v += 3) {
      const length = Math.hypot(normals[v], normals[v + 1], normals[v + 2]) || 1;
      for (let k = 0; k < 3; k++) {
        normals[v + k] /= length;
        centre[k] += (3 * points[v + k]) / points.length;
      }
    }
    const screen = new Float32Array((4 * points.length) / 3); // x, y, depth, brightness
    return { label: cell.label, colour: cell.colour, points, triangles, normals, centre, screen };
  }

  const views = JSON.parse(data.textContent).map((cells, index) => {
    const canvas = document.querySelectorAll("canvas.scene")[index];
    const size = canvas.width * canvas.height;
    return {
      canvas,
      cells: cells.map(unpack),
      image: new ImageData(canvas.width, canvas.height),
      depths: new Float32Array(size),
      labels: new Uint32Array(size),
    };
  });
  const allCells = views.flatMap((view) => view.cells);
  const low = [Infinity, Infinity, Infinity], high = [0, 0, 0];
  for (const { points } of allCells) {
    points.forEach((value, at) => {
      low[at % 3] = Math.min(low[at % 3], value);
      high[at % 3] = Math.max(high[at % 3], value);
    });
  }
  const middle = low.map((value, k) => (value + high[k]) / 2);
  const extent = low.map((value, k) => high[k] - value);
  const rotation = [[1, 0, 0], [0, 1, 0], [0, 0, 1]];
  const shift = [0, 0];

  function turn(axis, angle) {
    const [row, depth] = [rotation[axis], rotation[2]];
    rotation[axis] = row.map((value, k) => value * Math.cos(angle) - depth[k] * Math.sin(angle));
    rotation[2] = row.map((value, k) => value * Math.sin(angle) + depth[k] * Math.cos(angle));
  }

  function project({ points, normals, screen }, { width, height }) {
    const [across, down, away] = rotation;
    const fit = Math.min(width / extent[0], height / Math.hypot(extent[1], extent[2] / 2));
    const scale = 0.92 * fit * zoom.value;
    const left = width / 2 + shift[0] * zoom.value - scale * dot(across, middle);
    const top = height / 2 + shift[1] * zoom.value - scale * dot(down, middle);
    const lamp = away.map((value, k) => -0.87 * value - 0.3 * across[k] - 0.39 * down[k]);
    for (let v = 0, s = 0; v < points.length; v += 3, s += 4) {
      screen[s] = left + scale * dot(across, points, v);
      screen[s + 1] = top + scale * dot(down, points, v);
      screen[s + 2] = dot(away, points, v);
      screen[s + 3] = 0.3 + 0.7 * Math.max(dot(lamp, normals, v), 0);
    }
  }

  function paint({ triangles, screen, colour, label }, { image, depths, labels }) {
    const { width, height, data: pixels } = image;
    for (let t = 0; t < triangles.length; t += 3) {
      const a = 4 * triangles[t], b = 4 * triangles[t + 1], c = 4 * triangles[t + 2];
      const x = screen[a], y = screen[a + 1];
      const bx = screen[b] - x, by = screen[b + 1] - y, cx = screen[c] - x, cy = screen[c + 1] - y;
      const area = bx * cy - by * cx;
      if (area >= 0) continue; // it faces away
      const left = Math.max(Math.ceil(x + Math.min(0, bx, cx)), 0);
      const right = Math.min(x + Math.max(0, bx, cx), width - 1);
      const top = Math.max(Math.ceil(y + Math.min(0, by, cy)), 0);
      const bottom = Math.min(y + Math.max(0, by, cy), height - 1);
      for (let row = top; row <= bottom; row++) {
        for (let column = left; column <= right; column++) {
          const v = ((column - x) * cy - (row - y) * cx) / area;
          const w = ((row - y) * bx - (column - x) * by) / area;
          const u = 1 - v - w;
          if (Math.min(u, v, w) < -1e-6) continue;
          const depth = u * screen[a + 2] + v * screen[b + 2] + w * screen[c + 2];
          const at = row * width + column;
          if (depth >= depths[at]) continue;
          const light = u * screen[a + 3] + v * screen[b + 3] + w * screen[c + 3];
          depths[at] = depth;
          labels[at] = label;
          for (let k = 0; k < 3; k++) pixels[4 * at + k] = light * colour[k];
          pixels[4 * at + 3] = 255;
        }
      }
    }
  }

  let waiting = false;
  function draw() {
    waiting = false;
    const distance = (cell) => dot(rotation[2], cell.centre);
    const distances = Float64Array.from(allCells, distance).sort();
    const nearest = distances[Math.floor(peel.value * (distances.length - 1))];
    for (const view of views) {
      view.image.data.fill(0);
      view.depths.fill(Infinity);
      view.labels.fill(0);
      for (const cell of view.cells.filter((cell) => distance(cell) >= nearest)) {
        project(cell, view.canvas);
        paint(cell, view);
      }
      view.canvas.getContext("2d").putImageData(view.image, 0, 0);
    }
  }

  function move(event, right, down) {
    [right, down].forEach((step, axis) => {
      if (event.shiftKey) shift[axis] += step / zoom.value;
      else turn(axis, step / 120);
    });
    if (!waiting) requestAnimationFrame(draw);
    waiting = true;
  }

  const arrows = { ArrowLeft: [-20, 0], ArrowRight: [20, 0], ArrowUp: [0, -20], ArrowDown: [0, 20] };
  for (const { canvas, labels } of views) {
    canvas.onpointerdown = (event) => canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove = (event) => {
      if (event.buttons) return move(event, event.movementX, event.movementY);
      const scale = canvas.width / canvas.clientWidth;
      const [column, row] = [event.offsetX, event.offsetY].map((at) => Math.floor(at * scale));
      const label = labels[row * canvas.width + column];
      pointed.value = label ? `Cell ${label}` : "";
    };
    canvas.onkeydown = (event) => {
      if (!(event.key in arrows)) return;
      event.preventDefault();
      move(event, ...arrows[event.key]);
    };
  }
  zoom.oninput = peel.oninput = draw;
  turn(1, -0.45);
  draw();
})();
