//! Which page of the caches holds which tokens. Pages form a tree of prefixes, so sequences that start alike share them, and
//! one that has ended leaves its own for the next until they are needed.

/// The tokens in a page.
pub const PAGE: usize = 32;
/// The root of the tree. It holds no tokens, so padding may be written there.
pub const SPARE: usize = 0;

#[derive(Default)]
struct Page {
    parent: usize,
    children: Vec<usize>,
    tokens: Vec<u32>,
    /// How many sequences it is a part of.
    users: usize,
    /// When the last of those left.
    released: u64,
}

/// The pages of some tokens. It alone writes to those that are not full, until it is [released](Pages::release).
#[derive(Default)]
pub struct Sequence {
    pages: Vec<usize>,
    length: usize,
}

impl Sequence {
    pub fn pages(&self) -> &[usize] {
        &self.pages
    }

    /// How many tokens its pages hold.
    pub fn length(&self) -> usize {
        self.length
    }
}

/// A page that must get the contents of another.
#[derive(Debug, PartialEq)]
pub struct Duplicate {
    pub from: usize,
    pub to: usize,
}

pub struct Pages {
    /// Those that have been used, so that the memory of the others is never touched.
    pages: Vec<Page>,
    /// How many there may be, besides the spare one.
    capacity: usize,
    clock: u64,
}

impl Pages {
    pub fn new(capacity: usize) -> Pages {
        Pages { pages: vec![Page::default()], capacity, clock: 0 }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many pages are part of no sequence.
    pub fn available(&self) -> usize {
        self.capacity - self.pages.iter().filter(|page| page.users > 0).count()
    }

    /// A sequence with as long a start of `tokens` as some pages hold.
    pub fn share(&mut self, tokens: &[u32]) -> (Sequence, Option<Duplicate>) {
        let mut sequence = Sequence::default();
        for wanted in tokens.chunks(PAGE) {
            let shared = |page: usize| self.pages[page].tokens.iter().zip(wanted).take_while(|(a, b)| a == b).count();
            let children = self.pages[last(&sequence)].children.iter().map(|&page| (shared(page), page));
            let Some((count @ 1.., from)) = children.max() else { break };
            let page = &mut self.pages[from];
            if count == PAGE || (count == page.tokens.len() && page.users == 0) {
                page.users += 1;
                sequence.pages.push(from);
                sequence.length += count;
            } else if self.reserve_page(&mut sequence) {
                self.record(&mut sequence, &wanted[..count]);
                let to = last(&sequence);
                return (sequence, (from != to).then_some(Duplicate { from, to }));
            }
            if count < PAGE {
                break;
            }
        }
        (sequence, None)
    }

    /// Gives a sequence the pages for so many tokens in all, and says whether there were enough.
    pub fn reserve(&mut self, sequence: &mut Sequence, length: usize) -> bool {
        let lacking = length.div_ceil(PAGE).saturating_sub(sequence.pages.len());
        lacking == 0 || lacking <= self.available() && (0..lacking).all(|_| self.reserve_page(sequence))
    }

    /// Notes that these tokens have been written after those of the sequence.
    pub fn record(&mut self, sequence: &mut Sequence, tokens: &[u32]) {
        for &token in tokens {
            self.pages[sequence.pages[sequence.length / PAGE]].tokens.push(token);
            sequence.length += 1;
        }
    }

    pub fn release(&mut self, sequence: Sequence) {
        self.clock += 1;
        for page in sequence.pages {
            let page = &mut self.pages[page];
            (page.users, page.released) = (page.users - 1, if page.tokens.is_empty() { 0 } else { self.clock });
        }
    }

    /// Takes a new page or else, of those that no other follows, the one that has been idle the longest.
    fn reserve_page(&mut self, sequence: &mut Sequence) -> bool {
        let number = if self.pages.len() <= self.capacity {
            self.pages.push(Page::default());
            self.pages.len() - 1
        } else {
            let idle = self.pages.iter().enumerate().skip(1).filter(|(_, it)| it.users == 0 && it.children.is_empty());
            let Some((number, &Page { parent, .. })) = idle.min_by_key(|(_, page)| page.released) else { return false };
            self.pages[parent].children.retain(|&child| child != number);
            number
        };
        self.pages[number] = Page { parent: last(sequence), users: 1, ..Page::default() };
        self.pages[last(sequence)].children.push(number);
        sequence.pages.push(number);
        true
    }
}

fn last(sequence: &Sequence) -> usize {
    sequence.pages.last().copied().unwrap_or(SPARE)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(pages: &mut Pages, tokens: &[u32]) -> Sequence {
        let (mut sequence, _) = pages.share(tokens);
        assert!(pages.reserve(&mut sequence, tokens.len()));
        let held = sequence.length();
        pages.record(&mut sequence, &tokens[held..]);
        sequence
    }

    #[test]
    fn full_pages_are_shared_and_the_rest_of_a_prefix_is_copied() {
        let (mut pages, tokens) = (Pages::new(5), Vec::from_iter(0..80));
        let first = written(&mut pages, &tokens);
        let (second, duplicate) = pages.share(&[&tokens[..70], &[999]].concat());
        assert_eq!((second.length(), &second.pages()[..2]), (70, &first.pages()[..2]));
        assert_eq!(duplicate, Some(Duplicate { from: first.pages()[2], to: second.pages()[2] }));
        assert_eq!(pages.available(), 1);

        let own = first.pages().to_vec();
        pages.release(first);
        let (third, duplicate) = pages.share(&Vec::from_iter(0..90));
        assert_eq!((third.length(), third.pages(), duplicate), (80, &own[..], None));
    }

    #[test]
    fn the_end_of_the_oldest_text_goes_first_and_no_page_in_use_does() {
        let mut pages = Pages::new(4);
        for token in [1, 2] {
            let sequence = written(&mut pages, &[token; 2 * PAGE]);
            pages.release(sequence);
        }
        let mut third = written(&mut pages, &[3; PAGE]);
        assert_eq!([1, 2].map(|token| pages.share(&[token; 2 * PAGE]).0.length()), [PAGE, 2 * PAGE]);
        assert!(!pages.reserve(&mut third, PAGE + 1));
    }
}
