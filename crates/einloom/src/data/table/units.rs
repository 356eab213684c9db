//! The currencies and the units of measure that stand beside numbers.

/// Currencies that are written without a sign. Any other word before a number makes it a name, as in `room 12`.
const CURRENCIES: &str = "kr Kr Rs Rp RM Fr zł Kč Ft lei TL руб грн 円 元 AED ARS AUD BDT BGN BRL CAD CHF CLP CNY COP CZK \
    DKK EGP EUR GBP HKD HUF IDR ILS INR ISK JPY KES KRW MXN MYR NGN NOK NZD PEN PHP PKR PLN RMB RON RUB SAR SEK SGD THB \
    TRY TWD UAH USD VND ZAR";

/// In characters: more is a remark.
const MAX_UNIT: usize = 14;

/// Whether Unicode has `character` among its currency symbols.
fn is_sign(character: char) -> bool {
    matches!(character, '$' | '¢'..='¥' | '֏' | '؋' | '৳' | '฿' | '៛' | '₠'..='\u{20c0}' | '﷼' | '＄' | '￡' | '￥' | '￦')
}

/// Whether `unit` is like `€`, `R$` or `NOK`.
pub fn is_currency(unit: &str) -> bool {
    let country = unit.trim_matches(is_sign);
    if country.len() < unit.len() {
        return country.len() <= 3 && country.bytes().all(|letter| letter.is_ascii_uppercase());
    }
    !unit.is_empty() && CURRENCIES.split(' ').any(|currency| currency == unit)
}

/// The currency that `cell` starts with, which may be empty, and the rest.
pub fn split_currency(cell: &str) -> (&str, &str) {
    let start = cell.find(|character: char| character.is_ascii_digit() || "+-−–(".contains(character)).unwrap_or(0);
    // The point in `$.50` is the number's, and that in `Rs.50` is not.
    let head = &cell[..start];
    let head = head.strip_suffix(['.', ',']).filter(|head| head.ends_with(is_sign)).unwrap_or(head);
    let currency = head.trim_end().trim_end_matches('.');
    if is_currency(currency) { (currency, cell[head.len()..].trim_start()) } else { ("", cell) }
}

/// What `cell` starts with, and the unit that it ends with, such as `kg`, `m2` or `km/h`. That may be empty.
pub fn split_unit(cell: &str) -> (&str, &str) {
    let is_letter = |character: char| character.is_alphabetic() || is_sign(character) || "%‰°℃℉".contains(character);
    let is_exponent = |rest: &str| {
        let power = rest.strip_prefix(['e', 'E']).map(|power| power.trim_start_matches(['+', '-']));
        power.is_some_and(|power| power.starts_with(|first: char| first.is_ascii_digit()))
    };
    let start = cell.match_indices(is_letter).map(|(start, _)| start).find(|&start| !is_exponent(&cell[start..]));
    let (number, unit) = cell.split_at(start.unwrap_or(cell.len()));
    let letters = unit.strip_suffix(['2', '3']).unwrap_or(unit);
    if letters.chars().count() > MAX_UNIT
        || !letters.chars().all(|letter| is_letter(letter) || " ./^·²³".contains(letter))
    {
        return (cell, "");
    }
    // `1 year` and `2 years` have one unit, but `1 m` and `2 ms` do not.
    let unit = unit.trim_end_matches('.');
    (number.trim_end(), unit.strip_suffix('s').filter(|singular| singular.chars().count() > 1).unwrap_or(unit))
}

/// What an amount of money is multiplied by when `unit` follows it, as in `$1.2M`.
pub fn magnitude(unit: &str) -> Option<f64> {
    match unit {
        "k" | "K" | "thousand" => Some(1e3),
        "m" | "M" | "million" => Some(1e6),
        "B" | "bn" | "billion" => Some(1e9),
        _ => None,
    }
}
