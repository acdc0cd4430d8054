// What cmdsim packs into a page. `html.rs` has the same types. Times are in picoseconds.

/**
 * @typedef {{title: string, align: string, has_headings: boolean, rows: string[][]}} ReportTable
 *
 * @typedef {object} Top
 * @property {string} title
 * @property {string} facts
 * @property {string} verdict
 * @property {string[]} deadlocks
 * @property {string[]} warnings
 * @property {ReportTable[]} tables
 * @property {string[]} notes
 * @property {string | null} figure
 * @property {string[]} reports
 *
 * @typedef {[number, number, number]} Rgb
 * @typedef {"none" | "rising" | "falling" | "crossed"} Hatch
 * @typedef {{name: string, symbol: string, light: Rgb, dark: Rgb, hatch: Hatch, is_run: boolean, is_alarm: boolean}} Look
 * @typedef {{by: string, looks: Look[], positions: (number | null)[][]}} Colouring
 *
 * @typedef {"wait" | "solid" | "mark"} Form
 * @typedef {{form: Form, gaps: number[], lengths: number[], roles: number[], tags: number[], events: (number | null)[]}} LayerData
 * @typedef {{is_strip: boolean, is_command: boolean, layers: LayerData[]}} RowData
 * @typedef {{section: string, gpu: number | null, kind: string, name: string, thread: number | null, rows: RowData[]}} Lane
 *
 * @typedef {[words: number, event: number | null]} Mention
 * @typedef {[reason: number, time: number, who: Mention | null]} Holdup
 *
 * @typedef {object} EventDetails
 * @property {string} name
 * @property {number} [label]
 * @property {number} facts
 * @property {number} stage_names
 * @property {(number | null)[]} stages
 * @property {[start: string, end: string, between: string]} [ticks]
 * @property {Holdup[]} [waits]
 * @property {Holdup[]} [stops]
 * @property {Holdup[]} [slowdowns]
 * @property {number[]} [prerequisites]
 * @property {string[]} [elsewhere]
 * @property {number} [meeting]
 * @property {Mention} [cause]
 *
 * @typedef {{name: string, depth: number, time: string, share: string, gain: string | null}} PathNode
 * @typedef {[length: number, event: number | null, thread: number | null, nodes: (number | null)[]]} Segment
 * @typedef {{nodes: PathNode[], first_range: number, start: number, segments: Segment[]}} Path
 *
 * @typedef {object} RunData
 * @property {string | null} heading
 * @property {number} origin
 * @property {[at: number, outcome: string] | null} cut
 * @property {string[]} texts
 * @property {(string | null)[]} short_texts
 * @property {(number | null)[]} labels
 * @property {Lane[]} lanes
 * @property {EventDetails[]} events
 * @property {Path | null} path
 *
 * @typedef {object} PageData
 * @property {Top} top
 * @property {string | null} notice
 * @property {[number, number]} extent
 * @property {[number, number]} view
 * @property {number | null} bin
 * @property {Look[]} looks
 * @property {Colouring[]} colourings
 * @property {string} color_by
 * @property {string | null} chosen
 * @property {RunData[]} runs
 */

/**
 * @param {string} base64
 * @returns {Promise<PageData>}
 */
export function unpack(base64) {
  const bytes = Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0));
  const json = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(json).json();
}
