//! What rate and concurrency policies have in common: a name, a scope and a mode.

use crate::error::Error;
use crate::hash::sip::Sip;
use crate::keyword::keywords;

pub(crate) const MAX_NAME: usize = 64;

/// Where in a request's life a limit is checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Before authentication. It never uses the subject.
    #[default]
    Transport,
    /// After authentication, by subject where there is one.
    Principal,
}

keywords!(
    Scope,
    "scope",
    "expected transport or principal",
    Transport = "transport",
    Principal = "principal"
);

/// Whether a limit is applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Count and refuse.
    #[default]
    Enforce,
    /// Count as enforcing would, but allow everything and stay out of headers. See
    /// [`Decision::would_refuse`](crate::Decision::would_refuse).
    Observe,
    /// Allow everything and touch nothing.
    Off,
}

keywords!(
    Mode,
    "mode",
    "expected enforce, observe or off",
    Enforce = "enforce",
    Observe = "observe",
    Off = "off"
);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Label {
    pub(crate) mode: Mode,
    pub(crate) scope: Scope,
    length: u8,
    name: [u8; MAX_NAME],
}

impl Label {
    pub(crate) const NONE: Self =
        Self { mode: Mode::Enforce, scope: Scope::Transport, length: 0, name: [0; MAX_NAME] };

    pub(crate) const fn named(mut self, name: &str) -> Result<Self, Error> {
        let bytes = name.as_bytes();
        if bytes.is_empty() || bytes.len() > MAX_NAME {
            return Err(Error::text("name", name, "a name is 1 to 64 bytes long"));
        }
        self.name = [0; MAX_NAME];
        self.length = bytes.len() as u8;
        let mut index = 0;
        while index < bytes.len() {
            if !matches!(bytes[index], b' '..=b'~') {
                let cause = "a name goes into headers, so it must be printable ASCII";
                return Err(Error::text("name", name, cause));
            }
            self.name[index] = bytes[index];
            index += 1;
        }
        Ok(self)
    }

    /// Empty when there is none.
    pub(crate) const fn name_bytes(&self) -> &[u8] {
        self.name.split_at(self.length as usize).0
    }

    pub(crate) fn name(&self) -> Option<&str> {
        str::from_utf8(self.name_bytes()).ok().filter(|name| !name.is_empty())
    }

    /// The name that clients see.
    pub(crate) fn public_name(&self) -> &[u8] {
        if self.length == 0 { b"default" } else { self.name_bytes() }
    }

    /// Equal for policies that share counters. It goes into store names, so it never changes.
    pub(crate) const fn identity(&self, kind: u8, window: u64, numbers: [u64; 2]) -> u64 {
        let observed = matches!(self.mode, Mode::Observe);
        let traits = [kind, self.scope as u8, observed as u8, 0, 0, 0, 0, 0];
        let sip =
            Sip::new(0).word(u64::from_le_bytes(traits)).word(window).field(self.name_bytes());
        let sip = if self.length == 0 { sip.word(numbers[0]).word(numbers[1]) } else { sip };
        sip.finish(&[]) as u64
    }
}
