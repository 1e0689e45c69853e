// A button may ask before it acts (data-confirm), or show its answer in one part of the page (data-answer-in).
// The second keeps the files that were chosen, which a new page would lose.
document.addEventListener("submit", async (event) => {
  const button = event.submitter;
  const { confirm: question, answerIn } = button?.dataset ?? {};
  if (question && !confirm(question)) return event.preventDefault();
  if (!answerIn) return;

  event.preventDefault();
  const place = document.getElementById(answerIn);
  const body = new FormData(event.target, button);
  place.textContent = "Running…";
  button.disabled = true;
  try {
    const response = await fetch(event.target.action, { method: "POST", body });
    const answer = new DOMParser().parseFromString(await response.text(), "text/html").getElementById(answerIn);
    if (!answer) throw new Error(response.redirected ? "log in again in another tab" : `status ${response.status}`);
    place.replaceChildren(...answer.childNodes);
  } catch (error) {
    place.textContent = `That did not work: ${error.message}.`;
  }
  button.disabled = false;
  place.scrollIntoView({ block: "nearest" });
});
