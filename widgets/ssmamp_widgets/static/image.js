// Export of one figure as an SVG or PNG file.

const SUBTITLE_FONT_SIZE_PX = 12;
const SUBTITLE_LINE_HEIGHT_PX = 17;

/** Split the rich `text` into lines of at most `width` pixels in `font`. Plotly does not wrap text. */
function wrapText(text, width, font) {
  const context = Object.assign(createElement("canvas").getContext("2d"), { font });
  const fits = (line) => context.measureText(line.replace(/<[^>]*>/g, "")).width <= width;
  return text.split("<br>").flatMap((paragraph) => {
    const lines = [];
    for (const word of paragraph.split(" ")) {
      if (lines.length && fits(`${lines.at(-1)} ${word}`)) lines[lines.length - 1] += ` ${word}`;
      else lines.push(word);
    }
    return lines;
  });
}

/** Return an image of a figure as a Blob, headed by `title` and `subtitles`. `format` is "svg" or "png". */
async function renderImage(plotly, { data, layout }, title, subtitles, format) {
  const width = layout.yaxis?.scaleanchor ? 680 : 960;
  const font = `${SUBTITLE_FONT_SIZE_PX}px ${layout.template.layout.font.family}`;
  const lines = wrapText(subtitles.filter(Boolean).join("<br>"), 0.94 * width, font);
  const headingHeight = 50 + SUBTITLE_LINE_HEIGHT_PX * lines.length;
  const subtitle = { text: lines.join("<br>"), font: { size: SUBTITLE_FONT_SIZE_PX } };
  const figure = {
    data: data.map((trace) => (trace.visible === "legendonly" ? { ...trace, showlegend: false } : trace)),
    layout: { ...layout, title: { text: title, subtitle }, margin: { t: headingHeight } },
  };
  const size = { width, height: Math.max(680, headingHeight + 480), scale: format === "png" ? 2 : 1 };
  return (await fetch(await plotly.toImage(figure, { format, ...size }))).blob();
}
