//! Holds the public API against that of a release, by the signatures in their documentation.
//! `.ci/run` builds both and runs this.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

static DECLARATION: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)<pre class="rust item-decl">(.*?)</pre>"#).unwrap());
static HEADER: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"(?s)<h([34]) class="code-header">(.*?)</h[34]>"#).unwrap());
static MARKUP: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"<summary.*?</summary>|<[^>]*>").unwrap());

fn plain(html: &str) -> String {
    let text = MARKUP.replace_all(html, "").replace("&lt;", "<").replace("&gt;", ">");
    // A derived `fmt` gives its parameter another name, which no caller can see.
    let text = text.replace("__derive_more_f:", "f:").replace("__formatter:", "f:");
    text.replace("&amp;", "&").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Every line of an item's declaration, and every member with the `impl` that it is in.
fn signatures(page: &str) -> BTreeSet<String> {
    // What other crates implement for every type is not this one's to keep.
    let own = page.split(r#"id="blanket-implementations""#).next().unwrap();
    let declaration =
        DECLARATION.captures(own).map(|found| found[1].to_owned()).unwrap_or_default();
    let mut found: BTreeSet<String> = declaration.lines().map(plain).collect();
    // Users match all variants and fields of an exhaustive type, and write all that a trait requires.
    let whole = plain(&declaration);
    if whole.contains("pub trait") {
        let required = whole.split("// Provided").next().unwrap();
        found.insert(required.trim_end_matches([' ', '}']).to_owned());
    } else if !whole.contains("non_exhaustive") && !whole.contains("private fields") {
        found.insert(whole);
    }
    let mut block = String::new();
    for header in HEADER.captures_iter(own) {
        let text = plain(&header[2]);
        found.insert(if &header[1] == "3" { text.clone() } else { format!("{block}: {text}") });
        if &header[1] == "3" {
            block = text;
        }
    }
    // Nobody can rely on a type's lacking a trait, as in `impl !Sync for Context`.
    found.retain(|line| !(line.starts_with("impl") && line.contains(" !")));
    found
}

/// The pages of items, less those that only redirect from a private module.
fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let is_item = |path: &Path| DECLARATION.is_match(&std::fs::read_to_string(path).unwrap());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                pages(&path)
            } else {
                Vec::from_iter(is_item(&path).then_some(path))
            }
        })
        .collect()
}

fn lost(released: &str, current: &str) -> Vec<String> {
    signatures(released).difference(&signatures(current)).cloned().collect()
}

#[test]
fn every_released_signature_still_stands() {
    let released =
        std::env::var("CMDSIM_RELEASED_DOC").expect("`.ci/run` sets CMDSIM_RELEASED_DOC");
    let released = Path::new(&released).join("cmdsim");
    let current = Path::new(env!("CARGO_TARGET_TMPDIR")).join("../doc/cmdsim");
    let (mut breaks, mut checked) = (Vec::new(), 0);
    for page in pages(&released) {
        let item = page.strip_prefix(&released).unwrap();
        let old = std::fs::read_to_string(&page).unwrap();
        let new = std::fs::read_to_string(current.join(item)).unwrap_or_default();
        checked += signatures(&old).len();
        breaks.extend(lost(&old, &new).iter().map(|line| format!("{}: {line}", item.display())));
    }
    assert!(checked > 1_000, "only {checked} signatures were found; has rustdoc's markup changed?");
    assert!(breaks.is_empty(), "these are gone or changed:\n{}", breaks.join("\n"));
}

#[test]
fn additions_pass_unless_users_must_name_them() {
    let page = |declaration: &str, methods: &[&str]| {
        let methods =
            methods.iter().map(|method| format!(r#"<h4 class="code-header">{method}</h4>"#));
        format!(r#"<pre class="rust item-decl">{declaration}</pre>{}"#, methods.collect::<String>())
    };
    let [one, two] = ["pub enum E {\nA,\n}", "pub enum E {\nA,\nB,\n}"];
    let open = |declaration| page(&format!("#[non_exhaustive]\n{declaration}"), &[]);
    assert!(lost(&open(one), &open(two)).is_empty());
    assert_eq!(lost(&open(two), &open(one)), ["B,"]);
    assert_eq!(lost(&page(one, &[]), &page(two, &[])), ["pub enum E { A, }"]);
    assert!(lost(&page(one, &["fn f()"]), &page(one, &["fn f()", "fn g()"])).is_empty());
    assert_eq!(lost(&page(one, &["fn f()"]), &page(one, &["fn f(x: u8)"])), [": fn f()"]);
}
