//! Wording for a name that was not found.

/// The known name that `typed` most likely meant.
pub fn nearest<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 200;
    if typed.len() > LONGEST_COMPARED {
        return None;
    }
    let lower = typed.to_lowercase();
    let allowed = lower.chars().count().div_ceil(3).max(1);
    known
        .into_iter()
        .filter(|name| name.len().abs_diff(typed.len()) <= 4 * allowed)
        .map(|name| (strsim::damerau_levenshtein(&lower, &name.to_lowercase()), name))
        .filter(|&(distance, _)| distance <= allowed)
        .min()
        .map(|(_, name)| name)
}

/// `no queue "comptue"; did you mean "compute"?`, or a list when nothing is near.
pub fn unknown<'a>(
    noun: &str,
    typed: &str,
    known: impl IntoIterator<Item = &'a str> + Clone,
) -> String {
    const LISTED: usize = 24;
    if let Some(name) = nearest(typed, known.clone()) {
        return format!("no {noun} {typed:?}; did you mean {name:?}?");
    }
    let mut names: Vec<&str> = known.into_iter().take(LISTED + 1).collect();
    if names.is_empty() {
        return format!("no {noun} {typed:?}; none is declared");
    }
    if let Some(last) = names.get_mut(LISTED) {
        *last = "...";
    }
    format!("no {noun} {typed:?}; choose from {}", names.join(", "))
}
