// A multi-column time series in a flat array, so that hours of rows stay compact and fast to draw.

// In seconds. Both row times and the browser's media times are rounded.
const TIME_TOLERANCE = 0.002;
const PIXELS_PER_POINT = 2;

export class Series {
  times = [];
  values = [];

  constructor(width) {
    this.width = width;
    this.minima = Array(width).fill(Infinity);
    this.maxima = Array(width).fill(-Infinity);
  }

  /** A row applies until the next one. A null or missing value is a gap. */
  add(time, values = []) {
    this.times.push(time);
    for (let column = 0; column < this.width; column++) {
      const value = values[column] ?? NaN;
      this.values.push(value);
      if (value < this.minima[column]) this.minima[column] = value;
      if (value > this.maxima[column]) this.maxima[column] = value;
    }
  }

  /** The index of the row that applies at `time`, or -1. */
  findRow(time) {
    return this.#findIndex(time + TIME_TOLERANCE);
  }

  /** Removes the rows that no longer apply at `time`, and returns their count. */
  removeBefore(time) {
    const rowCount = Math.max(this.#findIndex(time), 0);
    this.times.splice(0, rowCount);
    this.values.splice(0, rowCount * this.width);
    return rowCount;
  }

  /** The values that apply at `time`, with NaN for a gap. */
  at(time) {
    const start = this.findRow(time) * this.width;
    return start < 0 ? Array(this.width).fill(NaN) : this.values.slice(start, start + this.width);
  }

  /**
   * Returns the visible rows as contiguous runs of points `{ x, values }`, for `columnCount`
   * columns from `firstColumn`. Rows within PIXELS_PER_POINT are averaged, and sub-pixel gaps are
   * bridged.
   */
  getVisibleRuns(view, firstColumn, columnCount = 1) {
    const { times, values, width } = this;
    const last = Math.min(this.#findIndex(view.to) + 1, times.length - 1);
    const runs = [];
    let [point, gapStartX] = [null, null];
    const endRun = () => runs.at(-1).push({ ...point, x: gapStartX });
    for (let row = Math.max(this.#findIndex(view.from), 0); row <= last; row++) {
      const [x, start] = [view.x(times[row]), row * width + firstColumn];
      if (Number.isNaN(values[start])) {
        if (point) gapStartX ??= x;
        continue;
      }
      if (gapStartX !== null && x - gapStartX >= 1) {
        endRun();
        point = null;
      }
      gapStartX = null;
      if (!point) runs.push([]);
      if (!point || x - point.x >= PIXELS_PER_POINT) {
        point = { x, rowCount: 0, values: Array(columnCount).fill(0) };
        runs.at(-1).push(point);
      }
      point.rowCount++;
      for (let column = 0; column < columnCount; column++) {
        point.values[column] += (values[start + column] - point.values[column]) / point.rowCount;
      }
    }
    if (gapStartX !== null) endRun();
    return runs;
  }

  /** The index of the last row at or before `time`, or -1. */
  #findIndex(time) {
    let [low, high] = [0, this.times.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.times[middle] <= time) low = middle + 1;
      else high = middle;
    }
    return low - 1;
  }
}
