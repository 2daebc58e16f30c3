// A run's outputs or sources: a list, and a preview of the chosen one.

/** @param {Run} run @param {ListedFile} file @returns {Promise<Child>} */
async function previewOf(run, file) {
  if (file.isImage) {
    return html("img", {
      class: "preview",
      alt: file.path,
      src: `image?${query({run: run.number, file: file.file})}`,
    });
  }
  try {
    /** @type {Preview} */
    const {text = "", rows, isWhole} = await ask("preview", {run: run.number, file: file.file});
    const columns = rows?.[0]?.map((title, index) => ({
      title,
      cell: (/** @type {string[]} */ row) => row[index],
    }));
    return [
      rows && columns
        ? listTable(columns, rows.slice(1))
        : html(
            "pre",
            {class: "code scroll", tabindex: 0},
            text
              .replace(/\r?\n$/, "")
              .split("\n")
              .map(line => html("span", {}, line, "\n")),
          ),
      !isWhole && html("p", {class: "faint"}, "This is the start of the file."),
    ];
  } catch (error) {
    return emptyNote(messageOf(error));
  }
}

/** @param {() => Run} present @param {boolean} ofSources @returns {View} */
function filesTab(present, ofSources) {
  const [list, preview, count] = [
    html("div", {class: "file-list"}),
    html("div", {class: "file-preview"}),
    faint(),
  ];
  let drawn = "";
  const refresh = async () => {
    const run = present();
    const key = JSON.stringify([run.status, chosen("find"), chosen("file")]);
    if (key === drawn) {
      return;
    }
    /** @type {ListedFiles} */
    const {files, total} = await ask("files", {
      run: run.number,
      find: chosen("find"),
      ...(ofSources && {sources: 1}),
    });
    const open =
      files.find(file => file.path === chosen("file")) ??
      files.find(file => file.isImage || /\.(py|sh|csv|json|txt)$/.test(file.path)) ??
      files[0];
    fill(
      count,
      files.length < total
        ? `the first ${files.length} of ${total.toLocaleString("en")}`
        : counted(total, "file"),
    );
    fill(
      list,
      files.map(file =>
        html(
          "button",
          {class: "plain", "aria-current": file === open, onclick: () => choose({file: file.path})},
          html("span", {}, file.path),
          faint(sizeText(file.size)),
        ),
      ),
    );
    const lack = run.isUnderWay
      ? "Its files are known when it ends."
      : chosen("find")
        ? "No file matches."
        : "It has none.";
    fill(
      preview,
      open
        ? [html("h3", {}, open.path), await previewOf(run, open)]
        : run.status === "done" || run.isUnderWay || ofSources
          ? emptyNote(lack)
          : emptyNote(
              "It did not finish, so it has no outputs. This copies out what it wrote:",
              `mlbuild get ${run.number}`,
            ),
    );
    drawn = key;
  };
  return {
    node: html(
      "section",
      {},
      heading(
        ofSources ? "The code that it ran" : "Outputs",
        count,
        searchBox("Filter the files", "Filter", "find"),
        !ofSources && copyButton("Copy get command", `mlbuild get ${present().number}`),
      ),
      html("div", {class: "files"}, list, preview),
    ),
    refresh,
  };
}

/** @param {() => Run} present */
function codeTab(present) {
  return filesTab(present, true);
}

/** @param {() => Run} present @returns {View} */
function outputsTab(present) {
  const parts = [filesTab(present, false), imagesPanel(() => [present()])];
  return {node: parts.map(part => part.node), refresh: () => Promise.all(parts.map(part => part.refresh()))};
}
