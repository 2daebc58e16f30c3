// What the reader can do to a run or a build.

/** @param {string} text @param {string} command */
function copyButton(text, command) {
  const onclick = async () => {
    const hasCopied = await navigator.clipboard?.writeText(command).then(
      () => true,
      () => false,
    );
    toast(`${hasCopied ? "Copied" : "Type"}: ${command}`);
  };
  return html("button", {title: command, onclick}, text);
}

/** @param {number} build */
function cancelButton(build) {
  const onclick = async () => {
    if (confirm(`Cancel build ${build}, and stop all its steps?`)) {
      toast(`Cancelling build ${build}…`);
      toast(await ask("cancel", {build}, "POST").then(() => `Build ${build} is stopped`, messageOf));
      poll();
    }
  };
  return html("button", {class: "danger", "aria-label": `Cancel build ${build}`, onclick}, "Cancel build");
}

/**
 * Writes only what the reader has changed, as a command may have changed more meanwhile.
 * @param {number} run
 * @param {{tags: string[], note: string}} before
 * @param {{tags: string[], note: string}} after
 */
async function saveMarks(run, before, after) {
  const added = after.tags.filter(tag => !before.tags.includes(tag));
  if (added.length > 0) {
    await ask("tag", {run, text: added.join(" ")}, "POST");
  }
  for (const text of before.tags.filter(
    tag => !after.tags.includes(tag) && known.tags.get(run)?.includes(tag),
  )) {
    await ask("untag", {text}, "POST");
  }
  if (after.note !== before.note) {
    await ask("note", {run, text: after.note}, "POST");
  }
}

/** @param {Run} run */
function editMarks(run) {
  const tags = html("input", {value: run.tags.join(" "), placeholder: "best baseline", autofocus: true});
  const note = html("textarea", {rows: 3}, run.note);
  const problem = html("p", {class: "problem", role: "alert"});
  const before = {tags: run.tags, note: note.value};
  /** @param {Event} event */
  const onsubmit = event => {
    event.preventDefault();
    saveMarks(run.number, before, {tags: tags.value.split(/[\s,]+/).filter(Boolean), note: note.value})
      .then(
        () => dialog.close(),
        error => problem.replaceChildren(messageOf(error)),
      )
      .then(poll);
  };
  /** @type {HTMLDialogElement} */
  const dialog = html(
    "dialog",
    {onclose: () => dialog.remove()},
    html(
      "form",
      {onsubmit},
      html("h2", {}, `Run ${run.number}`),
      html("label", {}, "Tags", tags),
      faint("A tag names one run, so it moves here from any other. It keeps the run's files from gc."),
      html("label", {}, "Note", note),
      problem,
      html(
        "div",
        {class: "controls"},
        html("button", {class: "primary"}, "Save"),
        html("button", {type: "button", onclick: () => dialog.close()}, "Cancel"),
      ),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
}

/** Its tags and note, and a button to edit them. @param {Run} run */
function marksOf(run) {
  const onclick = () => editMarks(known.byNumber.get(run.number) ?? run);
  return [
    !report &&
      html(
        "button",
        {class: "plain edit", "aria-label": `Edit the tags and note of run ${run.number}`, onclick},
        "✎",
      ),
    run.tags.map(tag => html("span", {class: "chip tag"}, tag)),
    run.note && html("span", {title: run.note}, run.note),
  ];
}
