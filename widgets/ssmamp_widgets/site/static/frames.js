// Fetches a slider's precomputed frames (site/frames.py) when it is first touched.

/** Pass the frames at `urls`, by slider name, to the page's first prefetcher: that of the default view. */
function loadFramesOnDemand(urls) {
  const remainingUrls = new Map(Object.entries(urls));
  pageState.addEventListener("activeslider", async ({ detail: slider }) => {
    const url = remainingUrls.get(slider?.name);
    if (!url) return;
    remainingUrls.delete(slider.name);
    // If the download fails, Python computes the frames once it has loaded.
    const packedFrames = await fetch(url).then((response) => response.ok && response.arrayBuffer()).catch(() => null);
    if (packedFrames) document.querySelector(".ssm-prefetcher")?.prefetcher.receiveFrames(null, packedFrames);
  });
}
