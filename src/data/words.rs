//! The words of a text, in any script.

use unicode_normalization::UnicodeNormalization;
use unicode_segmentation::UnicodeSegmentation;

/// Hands `take` the distinct words in lower case.
///
/// Scripts without spaces come apart into single characters, so each pair of those that touch counts too.
pub fn words<T>(text: &str, take: impl FnOnce(&[&str]) -> T) -> T {
    let folded =
        if text.is_ascii() { text.to_ascii_lowercase() } else { text.nfkc().collect::<String>().to_lowercase() };
    let (mut words, mut last) = (Vec::new(), None);
    for (start, word) in folded.unicode_word_indices() {
        let end = start + word.len();
        words.extend(last.filter(|&(_, last_end)| last_end == start).map(|(last_start, _)| &folded[last_start..end]));
        words.push(word);
        last = Some((start, end));
    }
    words.sort_unstable();
    words.dedup();
    take(&words)
}

#[cfg(test)]
mod tests {
    use super::words;

    #[test]
    fn words_are_found_in_any_script() {
        let all = |text| words(text, |words| words.join(" "));
        assert_eq!(all("Red MUG, red (Ｌ)"), "l mug red");
        assert_eq!(all("Cafe\u{301} ЧАЙ"), "café чай");
        assert_eq!(all("绿茶杯"), "杯 绿 绿茶 茶 茶杯");
    }
}
