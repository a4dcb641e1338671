// A long diff comes plain, and each file is coloured when it nears the screen.

const watcher = new IntersectionObserver(
  (entries) => entries.filter((each) => each.isIntersecting).forEach(({ target }) => colour(target)),
  { rootMargin: "100% 0px" },
);

async function colour(lines) {
  watcher.unobserve(lines);
  const file = lines.closest(".file");
  const { run, version } = file.closest("[data-version]").dataset;
  const address = `${document.body.dataset.root}/runs/${run}/colours/${file.dataset.file}?version=${version}`;
  // Without the server it stays plain, and can still be read.
  const coloured = await fetch(address).then((reply) => reply.json()).catch(() => []);
  const codes = lines.querySelectorAll(".line > code");
  if (coloured.length !== codes.length) return;
  for (const [number, markup] of coloured.entries()) {
    // The server has escaped the code, as it does for the page.
    codes[number].innerHTML = markup;
    if (number % 1000 === 999) await new Promise(setTimeout);
  }
  file.removeAttribute("data-plain");
}

document.addEventListener("drawn", () => {
  for (const lines of document.querySelectorAll(".file[data-plain] .lines")) watcher.observe(lines);
});
