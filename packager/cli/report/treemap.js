"use strict";

// Lays out items, sorted by falling `packed`, as tiles that fill the box and are nearly square.
function squarify(items, { x, y, w, h }) {
  const tiles = [];
  let left = items.reduce((sum, item) => sum + item.packed, 0);
  for (let first = 0; first < items.length && w > 0 && h > 0; ) {
    const side = Math.min(w, h);
    const thickness = (sum) => (sum / left) * Math.max(w, h);
    const worstAspect = (last, sum) =>
      Math.max(
        (side * items[first].packed) / sum / thickness(sum),
        thickness(sum) / ((side * items[last].packed) / sum),
      );
    let last = first;
    let sum = items[first].packed;
    while (
      last + 1 < items.length &&
      worstAspect(last + 1, sum + items[last + 1].packed) <= worstAspect(last, sum)
    ) {
      sum += items[++last].packed;
    }

    const depth = thickness(sum);
    const upright = w >= h;
    let along = 0;
    for (const item of items.slice(first, last + 1)) {
      const length = (side * item.packed) / sum;
      tiles.push(
        upright
          ? { item, x, y: y + along, w: depth, h: length }
          : { item, x: x + along, y, w: length, h: depth },
      );
      along += length;
    }
    [x, y, w, h] = upright ? [x + depth, y, w - depth, h] : [x, y + depth, w, h - depth];
    left -= sum;
    first = last + 1;
  }
  return tiles;
}
