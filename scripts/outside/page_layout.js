// Lists what is wrong with a page's layout, as the browser has drawn it.
() => {
  const faults = [];
  const box = (element) => element.getBoundingClientRect();
  const shown = (selector) => [...document.querySelectorAll(selector)].filter((own) => own.checkVisibility() && box(own).width);
  const overlap = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 2 && b.top < a.bottom - 2;

  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");

  for (const element of shown("body *")) {
    const hasText = [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE && node.data.trim());
    const size = parseFloat(getComputedStyle(element).fontSize) * (element.getScreenCTM?.().a ?? 1);
    if (hasText && size < 11) faults.push(`small text: ${element.textContent}`);
  }

  for (const svg of shown("svg")) {
    const frame = box(svg);
    const texts = [...svg.querySelectorAll("text")].filter((text) => text.textContent);
    for (const [index, text] of texts.entries()) {
      const own = box(text);
      const isInside = frame.left <= own.left && own.right <= frame.right && frame.top <= own.top && own.bottom <= frame.bottom;
      if (!isInside) faults.push(`outside its chart: ${text.textContent}`);
      if (texts.slice(0, index).some((other) => overlap(own, box(other)))) faults.push(`over other text: ${text.textContent}`);
    }

    for (const label of svg.querySelectorAll(".label")) {
      const own = box(label);
      const distance = (point) => {
        const { x, y, width, height } = box(point);
        const gap = (middle, low, high) => Math.max(low - middle, middle - high, 0);
        return Math.hypot(gap(x + width / 2, own.left, own.right), gap(y + height / 2, own.top, own.bottom));
      };
      const nearest = [...svg.querySelectorAll(".point")].sort((a, b) => distance(a) - distance(b))[0];
      const isTied = nearest.parentNode === label.parentNode || label.parentNode.querySelector(".leader");
      if (!isTied) faults.push(`by another point: ${label.textContent}`);
    }

    const colours = [...svg.querySelectorAll(".key")].slice(0, 12).map((mark) => mark.getAttribute("fill"));
    if (new Set(colours).size < colours.length) faults.push("two series have one colour");
  }
  return faults;
}
