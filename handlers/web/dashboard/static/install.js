// Back restores a form as it was left, which is not the choice that its page answers.
addEventListener("pageshow", (event) => event.persisted && document.forms[0]?.reset());
// A command is only of use whole.
addEventListener("focusin", ({ target }) => target.matches(".command") && target.select());
