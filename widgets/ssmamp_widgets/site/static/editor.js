// The code editor of an exercise. bundle_editor.mjs bundles it with CodeMirror at build time.
import { defaultKeymap, history, historyKeymap, indentLess, indentMore } from "@codemirror/commands";
import { pythonLanguage } from "@codemirror/lang-python";
import { bracketMatching, HighlightStyle, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { Compartment } from "@codemirror/state";
import { Decoration, EditorView, highlightSpecialChars, keymap, lineNumbers } from "@codemirror/view";
import { tags } from "@lezer/highlight";

// Pygments' class names, so that exercises.css colours editors and fenced code alike.
const HIGHLIGHT_STYLE = HighlightStyle.define([
  { tag: [tags.keyword, tags.bool], class: "k" },
  { tag: tags.string, class: "s" },
  { tag: tags.number, class: "m" },
  { tag: tags.comment, class: "c" },
  { tag: tags.function(tags.definition(tags.variableName)), class: "nf" },
]);
const ERROR_LINE = Decoration.line({ class: "ssm-error-line" });

/** Return the extensions with which Tab indents only after a click or an edit, and until Esc. Otherwise it moves the focus. */
function createTabHandling() {
  let isEditing = false;
  const setEditing = (value) => void (isEditing = value);
  return [
    keymap.of([{ key: "Tab", run: (view) => isEditing && indentMore(view), shift: (view) => isEditing && indentLess(view) }]),
    EditorView.domEventObservers({
      click: () => setEditing(true),
      blur: () => setEditing(false),
      keydown: ({ key }) => ["Tab", "Shift"].includes(key) || setEditing(key !== "Escape"),
    }),
  ];
}

/** Create an editor for `source`. It calls `onChange(source)` after each edit, and `onRun()` on Shift+Enter or Ctrl+Enter. */
export function createEditor({ source, attributes, onChange, onRun }) {
  const errorMark = new Compartment();
  let errorLine = null;
  const view = new EditorView({
    doc: source,
    extensions: [
      keymap.of(["Shift-Enter", "Mod-Enter"].map((key) => ({ key, run: () => (onRun(), true) }))),
      createTabHandling(),
      keymap.of([...defaultKeymap, ...historyKeymap]),
      [history(), lineNumbers(), highlightSpecialChars(), bracketMatching()],
      [pythonLanguage, indentUnit.of("    "), indentOnInput(), syntaxHighlighting(HIGHLIGHT_STYLE)],
      errorMark.of([]),
      EditorView.contentAttributes.of(attributes),
      EditorView.updateListener.of(({ docChanged, state }) => docChanged && onChange(state.doc.toString())),
    ],
  });
  return {
    element: view.dom,
    setSource(text) {
      if (text !== view.state.doc.toString()) view.dispatch({ changes: { from: 0, to: view.state.doc.length, insert: text } });
    },
    /** Highlight the line with the 1-based `number`, or none if it is null. */
    markErrorLine(number) {
      if (number === errorLine) return;
      errorLine = number;
      const findLine = ({ doc }) => Decoration.set(ERROR_LINE.range(doc.line(Math.min(number, doc.lines)).from));
      view.dispatch({ effects: errorMark.reconfigure(number ? EditorView.decorations.compute(["doc"], findLine) : []) });
    },
  };
}
