// Shows the chosen section in every panel.
(() => {
  const [data, plane, depth, place, outlines] =
    ["sections", "plane", "depth", "place", "outlines"].map((id) => document.getElementById(id));
  const sections = JSON.parse(data.textContent);

  function show() {
    const section = sections[plane.selectedIndex][depth.value];
    place.value = section.place;
    document.querySelectorAll(".section").forEach(({ children: [image, layer] }, panel) => {
      image.src = section.image;
      layer.src = section.outlines[panel];
      layer.style.opacity = Number(outlines.checked);
    });
  }

  function showMiddle() {
    const count = sections[plane.selectedIndex].length;
    depth.max = count - 1;
    depth.value = count >> 1;
    show();
  }

  plane.onchange = showMiddle;
  depth.oninput = outlines.onchange = show;
  showMiddle();
})();
