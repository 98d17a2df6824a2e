//! Reading the small enums that configuration names.

/// Trims what editors and shells leave around a value, a byte order mark included.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}

/// Whether two keywords match, apart from letter case and word separators.
pub(crate) fn matches(typed: &str, keyword: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = u8> {
        text.bytes().filter(|byte| !b"-_ \t".contains(byte)).map(|byte| byte.to_ascii_lowercase())
    }
    // Longer than any keyword, however it is spaced.
    typed.len() <= 64 && letters(typed).eq(letters(keyword))
}

/// Implements `Display` with each variant's first spelling, and `FromStr` with all of them.
macro_rules! keywords {
    ($type:ident, $field:literal, $cause:literal,
     $($variant:ident = $name:literal $(| $alias:literal)*),+ $(,)?) => {
        impl $type {
            pub(crate) const fn keyword(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }

        impl core::fmt::Display for $type {
            fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
                f.pad(self.keyword())
            }
        }

        impl core::str::FromStr for $type {
            type Err = $crate::error::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let text = $crate::keyword::trim(text);
                [$(($name, Self::$variant) $(, ($alias, Self::$variant))*),+]
                    .into_iter()
                    .find(|(keyword, _)| $crate::keyword::matches(text, keyword))
                    .map(|(_, value)| value)
                    .ok_or_else(|| $crate::error::Error::text($field, text, $cause))
            }
        }
    };
}
pub(crate) use keywords;
