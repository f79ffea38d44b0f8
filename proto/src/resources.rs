//! Resources: their names, and when two of them conflict.

use crate::kinds::Kind;
use crate::text::{fold, quoted};
use crate::{Claim, Resource, limits};
use std::fmt;

impl Resource {
    /// A resource that is not a path. Its name compares without case or Unicode form.
    pub fn named(kind: Kind, name: &str) -> Result<Self, String> {
        let resource = Self { kind: kind.into(), name: name.to_owned(), identity: fold(name) };
        resource.validate().map(|()| resource)
    }

    pub fn is_path(&self) -> bool {
        matches!(self.kind(), Kind::Path | Kind::Read)
    }

    /// Equal for two resources that are the same thing, be it read or written.
    pub fn lane(&self) -> String {
        let kind = if self.is_path() { Kind::Path } else { self.kind() };
        [kind.word(), ":", &self.identity].concat()
    }

    /// Whether `other` is this resource, or a path beneath it.
    pub fn contains(&self, other: &Self) -> bool {
        if !(self.is_path() && other.is_path()) {
            return self.kind == other.kind && self.identity == other.identity;
        }
        let rest = other.identity.strip_prefix(self.identity.trim_end_matches('/'));
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// Whether two unrelated runs must not hold these at once, slots aside.
    pub fn conflicts_with(&self, other: &Self) -> bool {
        let both_read = self.kind() == Kind::Read && other.kind() == Kind::Read;
        !both_read && (self.contains(other) || other.contains(self))
    }

    pub fn validate(&self) -> Result<(), String> {
        let (word, name) = (self.kind().word(), || quoted(&self.name));
        let limit = if self.is_path() { limits::PATH } else { limits::NAME };
        if self.kind() == Kind::Unspecified {
            return Err(format!("the resource {} is of no known kind", name()));
        }
        if self.name.is_empty() || self.name.len() > limit {
            let length = self.name.len();
            return Err(format!("a {word} name must be 1 to {limit} bytes, and {} is {length}", name()));
        }
        if self.is_path() {
            let sound = self.identity.starts_with('/') && self.identity.len() <= 3 * limit;
            return sound.then_some(()).ok_or_else(|| format!("the path {} is not absolute", name()));
        }
        if self.name.chars().any(char::is_control) {
            return Err(format!("the {word} name {} has a control character in it", name()));
        }
        if self.identity != fold(&self.name) {
            return Err(format!("the identity of the {word} {} is not its folded name", name()));
        }
        Ok(())
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.kind().word(), self.name)
    }
}

impl Kind {
    /// What comes before the colon when a resource is printed.
    pub fn word(self) -> &'static str {
        match self {
            Self::Unspecified => "unknown",
            Self::Key => "key",
            Self::Path => "path",
            Self::Read => "read",
            Self::Simulator => "simulator",
            Self::Pool => "pool",
            Self::Member => "member",
            Self::Target => "target",
        }
    }
}

impl From<Resource> for Claim {
    fn from(resource: Resource) -> Self {
        Self { resource: Some(resource), ..Self::default() }
    }
}

impl Claim {
    /// The resource, or for a choice, its name.
    pub fn name(&self) -> &Resource {
        static NONE: Resource = Resource { kind: 0, name: String::new(), identity: String::new() };
        self.resource.as_ref().unwrap_or(&NONE)
    }

    /// Every resource that could meet the claim.
    pub fn candidates(&self) -> &[Resource] {
        if self.choices.is_empty() { self.resource.as_slice() } else { &self.choices }
    }

    /// How many of the candidates it takes.
    pub fn needed(&self) -> usize {
        if self.choices.is_empty() { 1 } else { self.count as usize }
    }

    /// Whether only the coordinator can grant it.
    pub fn is_fleet(&self) -> bool {
        self.name().kind() == Kind::Target && self.inherited_from.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(kind: Kind, path: &str) -> Resource {
        Resource { kind: kind.into(), name: path.into(), identity: path.into() }
    }

    #[test]
    fn paths_conflict_by_whole_parts() {
        let build = path(Kind::Path, "/a/build");
        assert!(build.conflicts_with(&path(Kind::Read, "/a/build/x")));
        assert!(build.conflicts_with(&path(Kind::Path, "/")));
        assert!(!build.conflicts_with(&path(Kind::Path, "/a/build2")));
        assert!(!path(Kind::Read, "/a").conflicts_with(&path(Kind::Read, "/a")));
    }

    #[test]
    fn names_are_bounded_and_printable() {
        assert!(Resource::named(Kind::Key, &"k".repeat(200)).is_ok());
        for bad in ["", "a\nb", &"k".repeat(201)] {
            assert!(Resource::named(Kind::Key, bad).is_err(), "{bad:?}");
        }
    }
}
