// Makes a double click, or a held Enter, act once. By the second time, the first has often put another button in its place.

const controls = 'button, a';

export function ignoreRepeats() {
  let first; // the control that the first click was on, if any

  /** @param {MouseEvent} event whose detail counts the clicks in quick succession */
  function onmouse(event) {
    const control = event.target.closest(controls);
    if (event.detail <= 1) {
      if (event.type === 'mousedown') first = control;
      return;
    }
    const reopensMenu = control === first && control?.ariaHasPopup; // the browser has closed it for this click
    if (!first || reopensMenu) return;
    event.preventDefault();
    event.stopPropagation();
  }
  for (const type of ['mousedown', 'mouseup', 'click']) addEventListener(type, onmouse, true);

  addEventListener('keydown', (event) => {
    if (event.repeat && event.key === 'Enter' && event.target.closest(`${controls}, input`)) event.preventDefault();
  }, true);
}
