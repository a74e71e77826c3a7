// Adds zooming and hovering to charts that are complete without it. A notebook may hold many reports.
for (const report of document.querySelectorAll(".stepscope:not([data-live])")) {
  const fullWidth = 10000;
  const add = (parent, tag, className = "") => parent.appendChild(Object.assign(document.createElement(tag), { className }));
  const tip = add(report, "div", "tip");
  const plots = [...report.querySelectorAll(".plot")].map((box) => ({
    box,
    column: box.parentElement.dataset.column,
    view: [0, fullWidth],
    firstTicks: [...box.querySelector(".x").children],
    ...JSON.parse(box.dataset.hints),
  }));
  report.dataset.live = "yes";
  tip.hidden = true;
  if (plots.length > 0) report.querySelector(".hint").textContent = "Drag to zoom. Double-click to reset.";

  const drawTicks = (plot, axis) => {
    const [low, high] = plot.view.map((x) => plot.low + ((plot.high - plot.low) * x) / fullWidth);
    const [unit, suffix] = plot.steps ? [1, ""] : high < 2 ? [0.001, " ms"] : [1, " s"];
    const rough = Math.max((high - low) / unit / 4, plot.steps ? 1 : 0);
    const power = 10 ** Math.floor(Math.log10(rough));
    const spacing = power * [1, 2, 5, 10].find((multiple) => rough <= multiple * power);
    for (let count = Math.ceil(low / unit / spacing); count * spacing * unit <= high; count++) {
      const label = add(axis, "span");
      label.textContent = (count * spacing + 0).toLocaleString("en", { maximumFractionDigits: 6 }) + suffix;
      label.style.left = `${(100 * (count * spacing * unit - low)) / (high - low)}%`;
    }
  };

  const zoom = (column, view) => {
    for (const plot of plots.filter((other) => other.column === column)) {
      const axis = plot.box.querySelector(".x");
      const isWhole = view[1] - view[0] === fullWidth;
      plot.view = view;
      plot.box.querySelector("svg").setAttribute("viewBox", `${view[0]} 0 ${view[1] - view[0]} 100`);
      axis.replaceChildren(...(isWhole ? plot.firstTicks : []));
      if (!isWhole) drawTicks(plot, axis);
    }
  };

  const showTip = (text, event) => {
    const frame = report.getBoundingClientRect();
    tip.textContent = text;
    tip.hidden = text === "";
    tip.style.left = `${Math.min(event.clientX - frame.left + 12, frame.width - tip.offsetWidth)}px`;
    tip.style.top = `${event.clientY - frame.top + 16}px`;
  };

  for (const plot of plots) {
    const selection = add(plot.box, "div", "selection");
    const shareAt = (event) => {
      const area = plot.box.getBoundingClientRect();
      return Math.min(Math.max((event.clientX - area.left) / area.width, 0), 1);
    };
    const xAt = (share) => plot.view[0] + share * (plot.view[1] - plot.view[0]);
    let anchor = null;
    plot.box.onpointerdown = (event) => {
      anchor = shareAt(event);
      plot.box.setPointerCapture(event.pointerId);
    };
    plot.box.onpointermove = (event) => {
      const share = shareAt(event);
      const textsAt = (spans) => spans.filter(([from, to]) => from <= xAt(share) && xAt(share) < to).map((span) => span[2]);
      showTip([...textsAt(plot.values), ...textsAt(plot.bands)].join("\n"), event);
      if (anchor !== null) {
        selection.style.left = `${100 * Math.min(anchor, share)}%`;
        selection.style.width = `${100 * Math.abs(anchor - share)}%`;
      }
    };
    plot.box.onpointerup = (event) => {
      const [from, to] = [anchor ?? shareAt(event), shareAt(event)].sort((a, b) => a - b);
      if (to - from > 0.02 && xAt(to) - xAt(from) > 10) zoom(plot.column, [xAt(from), xAt(to)]);
      anchor = null;
      selection.style.width = "0";
    };
    plot.box.onpointerleave = () => (tip.hidden = true);
    plot.box.ondblclick = () => zoom(plot.column, [0, fullWidth]);
  }
}
