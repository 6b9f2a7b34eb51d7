for (const replay of document.querySelectorAll(".replay")) {
  const find = (selector) => replay.querySelector(selector);
  const captions = JSON.parse(replay.dataset.captions);
  const words = JSON.parse(replay.dataset.words);
  const slider = find("input"), screen = find(".screen"), last = captions.length - 1;
  let timer = null;

  const show = (wanted) => {
    const step = Math.max(0, Math.min(wanted, last));
    slider.value = step;
    find("output").textContent = `${step} of ${last} · ${captions[step]}`;
    find(".values").textContent = words[step];
    find(".cursor").setAttribute("transform", `translate(${step})`);
    if (screen) {
      const box = screen.viewBox.baseVal, columns = screen.dataset.columns;
      box.x = (step % columns) * box.width;
      box.y = Math.floor(step / columns) * box.height;
    }
  };
  const pause = () => {
    clearInterval(timer);
    timer = null;
    find(".play").textContent = "Play";
  };
  const play = () => {
    if (slider.valueAsNumber === last) show(0);
    find(".play").textContent = "Pause";
    timer = setInterval(() => {
      show(slider.valueAsNumber + 1);
      if (slider.valueAsNumber === last) pause();
    }, 125);
  };
  const jump = (by) => () => {
    pause();
    show(slider.valueAsNumber + by);
  };

  find(".play").onclick = () => (timer === null ? play() : pause());
  find(".back").onclick = jump(-1);
  find(".forward").onclick = jump(1);
  slider.oninput = jump(0);
  show(0);
}
