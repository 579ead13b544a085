// A point's trends with their limits, and its waterfall.
const CURVES = ["#2f5d8a", "#d55e00"], MARKS = {watch: "#e0a83c", alert: "#e5484d", danger: "#7a1109"};
function drawLimits(plot, trend) {
  const {ctx, bbox} = plot, ratio = devicePixelRatio, right = bbox.left + bbox.width;
  const rule = (x0, y0, x1, y1, colour) => {
    ctx.strokeStyle = ctx.fillStyle = colour;
    ctx.beginPath(), ctx.moveTo(x0, y0), ctx.lineTo(x1, y1), ctx.stroke();
  };
  ctx.save();
  ctx.font = `${10 * ratio}px system-ui`, ctx.textAlign = "left", ctx.textBaseline = "bottom", ctx.lineWidth = ratio;
  ctx.setLineDash([4 * ratio, 4 * ratio]);
  for (const [name, limit] of Object.entries(trend.limits)) {
    const y = plot.valToPos(limit, "y", true);
    rule(bbox.left, y, right, y, "#b42318"), ctx.fillText(name, bbox.left + 3 * ratio, y);
  }
  for (const time of trend.repairs) {
    const x = plot.valToPos(time, "x", true);
    rule(x, bbox.top, x, bbox.top + bbox.height, "#17714a"), ctx.fillText("repaired", x + 3 * ratio, bbox.top + 10 * ratio);
  }
  trend.statuses?.forEach((status, i) => {
    const x = plot.valToPos(trend.times[i], "x", true);
    ctx.fillStyle = MARKS[status];
    if (MARKS[status] && x >= bbox.left && x <= right) ctx.fillRect(x - 3 * ratio, bbox.top + bbox.height - 6 * ratio, 6 * ratio, 6 * ratio);
  });
  ctx.restore();
}
lazily("data-trend", (element, trend) => {
  const highest = Math.max(...Object.values(trend.limits)), utc = time => uPlot.tzDate(new Date(time * 1e3), "Etc/UTC");
  const range = (_, low, high) => [trend.log ? Math.min(low, 1) / 1.4 : 0, (trend.log ? 1.5 : 1.2) * Math.max(high, highest)];
  const doublings = (_, axis, low, high) => [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128].filter(v => v >= low && v <= high);
  const dates = (_, ticks, axis, space, step) => ticks.map(t => new Date(t * 1e3).toISOString().replace("T", " ").slice(...step < 86400 ? [5, 16] : [0, step < 24e5 ? 10 : 7]));
  chart(element, {
    tzDate: utc,
    scales: {y: {distr: trend.log ? 3 : 1, range}},
    series: [{label: "On", value: "{YYYY}-{MM}-{DD} {HH}:{mm}"}, ...Object.keys(trend.series).map((label, i) => ({label, stroke: CURVES[i], width: 1.5}))],
    axes: [{...AXIS, size: 24, space: 80, values: dates}, {...AXIS, size: 40, ...trend.log && {splits: doublings, filter: (_, ticks) => ticks}}],
    hooks: {draw: [plot => drawLimits(plot, trend)]},
  }, [trend.times, ...Object.values(trend.series)]);
});
lazily("data-waterfall", (element, rows) => {
  const canvas = element.appendChild(document.createElement("canvas")), ctx = canvas.getContext("2d");
  const width = element.clientWidth || 480, height = 380, left = 14 + 5.6 * rows[0].label.length, bottom = height - 22, peak = 110;
  canvas.width = 2 * width, canvas.height = 2 * height, ctx.scale(2, 2), ctx.font = "10px system-ui";
  const traces = rows.map(valuesOf), top = Math.max(...rows.map(row => row.top));
  const reach = Math.max(...rows.map((row, r) => row.start + row.step * traces[r].length));
  const x = hertz => left + (width - left - 14) * hertz / reach, apart = Math.min((bottom - peak) / Math.max(rows.length - 1, 1), 60);
  // The newest is at the back, so that a line that has grown hides nothing.
  for (let r = rows.length - 1; r >= 0; r--) {
    const row = rows[r], base = bottom - r * apart;
    ctx.beginPath(), ctx.moveTo(x(row.start), base);
    traces[r].forEach((value, i) => ctx.lineTo(x(row.start + i * row.step), base - (peak - 6) * value / top));
    ctx.strokeStyle = MARKS[row.status] ?? CURVES[0], ctx.lineWidth = 0.8, ctx.stroke();
    ctx.fillStyle = AXIS.stroke, ctx.fillText(row.label, 0, base);
  }
  const step = [1, 2, 5, 10].map(f => f * 10 ** Math.floor(Math.log10(reach / 8))).find(s => s >= reach / 8);
  ctx.textAlign = "center";
  for (let hertz = 0; hertz <= reach; hertz += step) ctx.fillText(+hertz.toPrecision(4), x(hertz), height - 6);
});
