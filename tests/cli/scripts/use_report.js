// Appended to a report: hovers over its first chart, zooms it, and leaves what happened in the page's title.
const box = document.querySelector(".plot");
const area = box.getBoundingClientRect();
const point = (type, share) =>
  box.dispatchEvent(new PointerEvent(type, { pointerId: 1, clientX: area.left + share * area.width, clientY: area.top }));
const state = () => ({
  views: [...document.querySelectorAll(".plot svg")].map((svg) => svg.viewBox.baseVal.width),
  ticks: box.querySelector(".x").textContent,
});
const before = state();
point("pointermove", 0.3);
const tip = document.querySelector(".tip").textContent;
point("pointerdown", 0.25);
point("pointerup", 0.5);
const zoomed = state();
box.dispatchEvent(new MouseEvent("dblclick"));
const fetched = performance.getEntriesByType("resource").length;
document.title = JSON.stringify({ tip, before, zoomed, reset: state(), fetched, injected: "injected" in window });
