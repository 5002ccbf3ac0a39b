//! Kubernetes' quantities, which it stores in a spelling of its own: `1024Mi` as `1Gi`.

/// In billionths. None for what is no quantity, or is too large or too fine.
pub fn parse_quantity(text: &str) -> Option<i128> {
    let is_numeric = |c: char| c.is_ascii_digit() || matches!(c, '.' | '+' | '-');
    let end = text.find(|c| !is_numeric(c)).unwrap_or(text.len());
    let (number, suffix) = text.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().ok()?;
    let position = |units: &[&str]| Some(units.iter().position(|unit| *unit == suffix)? as i32);
    let (factor, exponent) = if let Some(index) = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
        (1 << (10 * (index + 1)), 0)
    } else if let Some(index) = position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        (1, 3 * index - 9)
    } else {
        (
            1,
            suffix.strip_prefix(['e', 'E'])?.parse::<i8>().ok()?.into(),
        )
    };
    let value = digits.checked_mul(factor)?;
    let exponent = exponent + 9 - i32::try_from(fraction.len()).ok()?;
    let scale = 10i128.checked_pow(exponent.unsigned_abs())?;
    if exponent >= 0 {
        value.checked_mul(scale)
    } else {
        (value % scale == 0).then_some(value / scale)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_amount_are_equal() {
        let alike = [
            ("1000m", "1"),
            ("0.5", "500m"),
            ("1024Mi", "1Gi"),
            ("1.5Gi", "1536Mi"),
            ("1e3", "1k"),
            ("1E", "1000P"),
        ];
        for (a, b) in alike {
            assert_eq!(parse_quantity(a).unwrap(), parse_quantity(b).unwrap());
        }
        assert_ne!(parse_quantity("1G"), parse_quantity("1Gi"));
        for text in ["", "8GB", "Container", "1.2.3", "1e99", "0.1n", "1.-1"] {
            assert_eq!(parse_quantity(text), None, "{text}");
        }
    }
}
