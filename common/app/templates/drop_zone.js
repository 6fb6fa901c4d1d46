// This replaces Gradio's drop zone, which flattens directories and rejects a large file without a message.
const MAX_CONCURRENT_UPLOADS = 6;

function showProgress(text) {
  element.querySelector("output").textContent = text;
}

function submitError(message) {
  trigger("submit", { files: [], error_message: message });
}

// Return a [path, File] pair for every file in the FileSystemEntry `entry`, except hidden ones.
async function listFiles(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [[entry.fullPath, await new Promise((resolve, reject) => entry.file(resolve, reject))]];
  const reader = entry.createReader();
  const files = [];
  // `readEntries` returns the children in batches, and finally an empty one.
  while (true) {
    const children = await new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    if (!children.length) return files;
    for (const child of children) for (const file of await listFiles(child)) files.push(file);
  }
}

// Upload [path, File] pairs, or a promise of them, and submit a [path, temporary path] pair for each.
async function uploadFiles(pendingFiles) {
  try {
    const files = await pendingFiles;
    const limitMb = Number(element.querySelector(".drop-zone").dataset.limitMb);
    const oversized = files.map(([, file]) => file).find((file) => file.size > limitMb * 2 ** 20);
    if (oversized) return submitError(`${oversized.name} is over the limit of ${limitMb} MB`);
    const uploaded = [];
    const queue = files.entries(); // The concurrent workers share this iterator.
    let uploadedCount = 0;
    await Promise.all(Array.from({ length: MAX_CONCURRENT_UPLOADS }, async () => {
      for (const [index, [name, file]] of queue) {
        uploaded[index] = [name, (await upload(new File([file], "dropped"))).path];
        showProgress(`${++uploadedCount} of ${files.length} copied`);
      }
    }));
    trigger("submit", { files: uploaded, error_message: "" });
  } catch {
    submitError("the files could not be copied; is one of them open in another program?");
  }
  showProgress("");
}

element.addEventListener("dragover", (event) => event.preventDefault());
element.addEventListener("drop", (event) => {
  event.preventDefault();
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry()).filter(Boolean);
  uploadFiles(Promise.all(entries.map(listFiles)).then((fileLists) => fileLists.flat()));
});
// Each button is followed by its hidden file input.
element.addEventListener("click", ({ target }) => target.closest("button")?.nextElementSibling.click());
element.addEventListener("change", ({ target }) => {
  const files = [...target.files].map((file) => [file.webkitRelativePath || file.name, file]);
  target.value = "";
  if (files.length) uploadFiles(files);
});
