// Draws each element with a data-spectrum once it comes into view, and all of them before printing.
const TONES = {outer: "#d55e00", inner: "#9b3fb5", ball: "#009e73", cage: "#7a7f87", shaft: "#9aa7b5", found: "#b42318"};
function drawMarks(plot, marks) {
  const {ctx, bbox} = plot, ratio = devicePixelRatio;
  ctx.save();
  ctx.font = `600 ${11 * ratio}px system-ui`;
  ctx.textAlign = "center";
  for (const mark of marks) for (const hertz of mark.hertz) {
    const x = plot.valToPos(hertz, "x", true);
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.strokeStyle = ctx.fillStyle = TONES[mark.part];
    ctx.beginPath();
    if (mark.part === "found") {
      const at = plot.valToIdx(hertz), tallest = Math.max(...plot.data[1].slice(Math.max(at - 1, 0), at + 2));
      const y = plot.valToPos(tallest, "y", true);
      ctx.setLineDash([]);
      ctx.arc(x, y, 3.5 * ratio, 0, 7);
      if (mark.name) ctx.fill(), ctx.fillText(mark.name, x, y - 14 * ratio);
    } else {
      ctx.setLineDash([4 * ratio, 4 * ratio]);
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bbox.top + bbox.height);
    }
    ctx.stroke();
  }
  ctx.restore();
}
function drawSpectrum(element) {
  if (element.firstChild) return;
  const s = JSON.parse(element.dataset.spectrum), bytes = Array.from(atob(s.data), c => c.charCodeAt(0));
  const data = [bytes.map((_, i) => s.start + i * s.step), bytes.map(byte => s.top * (byte / 255) ** 2)];
  const where = (_, hertz) => hertz == null ? "" : `${hertz.toFixed(1)} Hz` + (s.shaft ? `, order ${(hertz / s.shaft).toFixed(2)}` : "");
  const axis = {stroke: "#5a6675", font: "11px system-ui", grid: {stroke: "#eef1f4", width: 1}, ticks: {show: false}};
  const size = () => ({width: element.clientWidth || 640, height: 150});
  const plot = new uPlot({
    ...size(),
    scales: {x: {time: false}, y: {range: (_, low, high) => [0, 1.25 * high]}},
    series: [{label: "At", value: where}, {label: s.unit, stroke: "#2f5d8a", points: {show: false}, value: (_, v) => v?.toPrecision(3) ?? ""}],
    axes: [{...axis, size: 24}, {...axis, size: 52, values: (_, ticks) => ticks.map(tick => +tick.toPrecision(3))}],
    hooks: {draw: [plot => drawMarks(plot, s.marks)]},
  }, data, element);
  addEventListener("resize", () => plot.setSize(size()));
}
const spectra = document.querySelectorAll("[data-spectrum]");
const watcher = new IntersectionObserver(seen => seen.forEach(e => e.isIntersecting && drawSpectrum(e.target)), {rootMargin: "400px"});
spectra.forEach(element => watcher.observe(element));
addEventListener("beforeprint", () => spectra.forEach(drawSpectrum));
