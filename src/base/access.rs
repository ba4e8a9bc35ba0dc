//! Who may read a file, so that a file with the rows of another is no more readable than that one.

use std::fs::{Metadata, Permissions};

/// Who, besides the owner, may read some data. The default is everyone. Only Unix permissions are followed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Access {
    #[default]
    Everyone,
    /// The members of the group with this id.
    #[cfg_attr(not(unix), expect(dead_code))]
    Group(u32),
    Owner,
}

impl Access {
    /// Those who may read both.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Everyone, narrower) | (narrower, Self::Everyone) => narrower,
            _ if self == other => self,
            _ => Self::Owner,
        }
    }
}

#[cfg(unix)]
impl Access {
    /// A pipe says nothing about where its data came from.
    pub fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        match (file.is_file() && file.mode() & 0o004 == 0, file.mode() & 0o040) {
            (false, _) => Self::Everyone,
            (true, 0) => Self::Owner,
            (true, _) => Self::Group(file.gid()),
        }
    }

    /// `permissions` for `file`, without those of anyone else.
    pub fn limit(self, permissions: &Permissions, file: &Metadata) -> Permissions {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};
        let kept = match self {
            Self::Everyone => 0o7777,
            Self::Group(group) if group == file.gid() => 0o770,
            Self::Group(_) | Self::Owner => 0o700,
        };
        Permissions::from_mode(permissions.mode() & kept)
    }
}

#[cfg(not(unix))]
impl Access {
    pub fn of(_: &Metadata) -> Self {
        Self::Everyone
    }

    pub fn limit(self, permissions: &Permissions, _: &Metadata) -> Permissions {
        permissions.clone()
    }
}
