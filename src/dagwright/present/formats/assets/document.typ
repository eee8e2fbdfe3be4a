// Typesets a Document that pdf.py has serialised as JSON. Strings are shown, never evaluated.
#let data = json(bytes(sys.inputs.data))
#set document(title: if data.title != "" { data.title }, date: none)
#set page(paper: "a4", margin: (x: 2.3cm, y: 2.5cm), numbering: "1")
#set text(font: ("Libertinus Serif", "Noto Serif CJK SC", "DejaVu Sans"), size: 11pt, lang: "en")
#set par(justify: true, spacing: 1em)
#show heading: set block(above: 1.5em, below: 0.8em)
#show heading: set par(justify: false)
#show heading.where(level: 1): set text(size: 13.5pt)
#show heading.where(level: 2): set text(size: 11.5pt)
#show heading.where(level: 3): set text(style: "italic")

#let render-term(term) = {
  let (kind, characters, parts) = term
  let parts = parts.map(render-term)
  if kind == "row" { parts.join() }
  else if kind == "fraction" { math.frac(..parts.map(part => [#part])) }
  else if kind == "script" { math.attach([#parts.at(0)], b: parts.at(1), t: parts.at(2)) }
  else if kind == "space" { h(0.17em * if characters.first() == "\u{2003}" { 6 } else { 1 }) }
  else if kind == "sign" or (kind == "italic" and characters.clusters().len() == 1) { $#symbol(characters)$.body }
  else { box(text(font: "Libertinus Serif", style: if kind == "italic" { kind } else { "normal" }, characters)) }
}

#let render-grid(grid) = table(
  columns: if grid.wraps { grid.width_fractions.map(fraction => fraction * 100%) } else { grid.width_fractions.len() },
  align: (x, y) => if grid.numeric.at(x) { right } else { left },
  stroke: none,
  inset: (x: 4.5pt, y: 3.2pt),
  table.header(
    table.hline(stroke: 0.8pt),
    ..if grid.header.any(name => name != "") {
      grid.header.map(name => table.cell(align: bottom, inset: (y: 4.5pt), name))
      (table.hline(stroke: 0.4pt),)
    },
  ),
  ..grid.rows.join(default: ()).map(((characters, padding)) => table.cell(breakable: false, characters + hide(padding))),
  table.hline(stroke: 0.8pt),
)

#let render-table(part) = block(above: 1.4em, below: 1.4em, breakable: part.is_long, {
  set par(justify: false, leading: 0.5em, spacing: 0.7em)
  if part.caption != "" { block(sticky: true, text(size: 10pt, weight: "bold", part.caption)) }
  set text(size: 9.5pt, number-width: "tabular")
  for grid in part.grids { block(breakable: grid.is_long, render-grid(grid)) }
  for note in part.notes { par(text(size: 9pt, note)) }
})

#let shrink-to-fit(body, max-height: 19cm) = layout(available => {
  let size = measure(body)
  let factor = calc.min(1, available.width / size.width, max-height / size.height)
  scale(factor * 100%, reflow: true, box(width: size.width, height: size.height, body))
})

#for part in data.parts {
  if part.kind == "title" {
    block(below: 1.6em, {
      set par(justify: false)
      par(text(size: 19pt, weight: "bold", part.text))
      par(text(fill: luma(70), part.subtitle))
      line(length: 100%, stroke: 0.4pt)
    })
  } else if part.kind == "heading" {
    heading(level: calc.max(part.level - 1, 1), part.text)
  } else if part.kind == "paragraph" {
    if part.tone == "lead" { block(sticky: true, par(strong(part.text))) }
    else if part.tone == "note" { par(text(size: 9.5pt, part.text)) }
    else if part.tone == "warning" {
      block(stroke: (left: 1.5pt + rgb("d55e00")), inset: (left: 8pt, y: 2pt), part.text)
    } else if part.text.ends-with(":") { block(sticky: true, par(part.text)) }
    else { par(part.text) }
  } else if part.kind == "bullets" {
    list(indent: 0.6em, ..part.items)
  } else if part.kind == "code" {
    set par(justify: false)
    show regex("\S{60,}"): word => word.text.clusters().map(box).join()
    block(width: 100%, fill: luma(246), inset: 7pt, raw(part.text, block: true))
  } else if part.kind == "math" {
    set par(justify: false, leading: 1em)
    for line in part.lines {
      // A line can break between factors, but not within a fraction.
      let has-fraction = line.last().any(term => term.first() == "fraction")
      let formula = render-term(line)
      block(width: 100%, above: 1.3em, below: 1.5em, align(center, {
        if has-fraction { shrink-to-fit(math.equation(block: true, formula)) } else { $display(formula)$ }
      }))
    }
  } else if part.kind == "table" {
    render-table(part)
  } else if part.kind == "figure" {
    block(width: 100%, above: 1.4em, below: 1.4em, breakable: false, {
      align(center, shrink-to-fit(image(bytes(part.svg), format: "svg", alt: part.alt)))
      text(size: 10pt, part.caption)
    })
  }
}
