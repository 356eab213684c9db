//! The HTML report.

use tempfile::TempDir;

use crate::datasets::{holding, table};
use crate::{command, read};

fn page(folder: &TempDir) -> String {
    String::from_utf8(read(folder, "out/report.html")).unwrap()
}

/// The counts in each row of the confusion matrix.
fn matrix(page: &str) -> Vec<Vec<usize>> {
    let counts = |row: &str| row.split("</td>").filter_map(|cell| cell.rsplit_once('>')?.1.parse().ok()).collect();
    page.lines().filter(|line| line.contains("<th scope=\"row\">")).map(counts).collect()
}

#[test]
fn class_names_stay_text_and_the_matrix_agrees_with_the_accuracy() {
    let names = ["</table><script>alert(1)</script>", "\" onclick='x' a=\"", "R&amp;D <!--"];
    let quoted = |row: usize, _| format!("\"{}\"", names[row % 3].replace('"', "\"\""));
    let folder = holding([("a&b.csv", table(45, quoted))]);
    let results = command(&folder, "train --data a&b.csv --steps 2 --json").json();

    let page = page(&folder);
    for text in [
        "&lt;/table&gt;&lt;script&gt;alert(1)&lt;/script&gt;",
        "&quot; onclick=&#39;x&#39; a=&quot;",
        "R&amp;amp;D &lt;!--",
    ] {
        assert_eq!(page.matches(&format!("<bdi title=\"{text}\">{text}</bdi>")).count(), 2, "{text}");
    }
    for markup in ["<script", "<!--", "a&b", "src=", "href="] {
        assert!(!page.contains(markup), "{markup}");
    }
    assert_eq!(page.matches("<svg").count(), 2);

    let matrix = matrix(&page);
    let (right, all) = ((0..3).map(|class| matrix[class][class]).sum::<usize>(), matrix.concat().iter().sum::<usize>());
    assert_eq!((all, results["test_accuracy"].as_f64()), (9, Some(right as f64 / 9.0)));
}

#[test]
fn of_many_classes_it_shows_some_and_says_so() {
    let folder = holding([("t.csv", table(200, |row, _| format!("kind {}", row % 40)))]);
    command(&folder, "train --data t.csv --steps 1 --json").json();
    let page = page(&folder);
    assert!(page.contains("Of the 40 classes, these 30 have the most mistakes"));
    assert_eq!(Vec::from_iter(matrix(&page).iter().map(Vec::len)), [30; 30]);
}
