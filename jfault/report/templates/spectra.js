// Draws each element with that attribute once it comes into view. Those that are printed are all drawn first.
function lazily(attribute, draw) {
  const elements = document.querySelectorAll(`[${attribute}]`);
  const once = element => element.firstChild || draw(element, JSON.parse(element.getAttribute(attribute)));
  const watcher = new IntersectionObserver(seen => seen.forEach(e => e.isIntersecting && once(e.target)), {rootMargin: "400px"});
  elements.forEach(element => watcher.observe(element));
  addEventListener("beforeprint", () => elements.forEach(element => element.closest(".unprinted") || once(element)));
}
const AXIS = {stroke: "#5a6675", font: "11px system-ui", grid: {stroke: "#eef1f4", width: 1}, ticks: {show: false}};
const valuesOf = trace => Array.from(atob(trace.data), c => trace.top * (c.charCodeAt(0) / 255) ** 2);
function chart(element, options, data) {
  const size = () => ({width: element.clientWidth || 480, height: 150});
  const plot = new uPlot({...size(), ...options}, data, element);
  addEventListener("resize", () => plot.setSize(size()));
}
const TONES = {outer: "#d55e00", inner: "#9b3fb5", ball: "#009e73", cage: "#7a7f87", shaft: "#9aa7b5", found: "#b42318"};
function drawMarks(plot, marks) {
  const {ctx, bbox} = plot, ratio = devicePixelRatio;
  ctx.save();
  ctx.font = `600 ${11 * ratio}px system-ui`;
  ctx.textAlign = "center";
  for (const mark of marks) for (const hertz of mark.hertz) {
    const x = plot.valToPos(hertz, "x", true);
    if (x < bbox.left || x > bbox.left + bbox.width) continue;
    ctx.strokeStyle = ctx.fillStyle = TONES[mark.part] ?? TONES.found;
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
lazily("data-spectrum", (element, s) => {
  const values = valuesOf(s);
  const where = (_, hertz) => hertz == null ? "" : `${hertz.toFixed(1)} Hz` + (s.shaft ? `, order ${(hertz / s.shaft).toFixed(2)}` : "");
  chart(element, {
    scales: {x: {time: false}, y: {range: (_, low, high) => [0, 1.25 * high]}},
    series: [{label: "At", value: where}, {label: s.unit, stroke: "#2f5d8a", points: {show: false}, value: (_, v) => v?.toPrecision(3) ?? ""}],
    axes: [{...AXIS, size: 24}, {...AXIS, size: 52, values: (_, ticks) => ticks.map(tick => +tick.toPrecision(3))}],
    hooks: {draw: [plot => drawMarks(plot, s.marks)]},
  }, [values.map((_, i) => s.start + i * s.step), values]);
});
