//! The bytes of a log's entries. The layer can depend on no crate, so serde is not at hand.

pub(crate) trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    /// `None` if the input ends first, or is no such value.
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Seven bits to a byte, the lowest first.
impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        let mut rest = *self;
        while rest >= 0x80 {
            out.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        out.push(rest as u8);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = input.iter().take(10).position(|&byte| byte < 0x80)? + 1;
        let bytes = input.split_off(..length)?.iter().rev();
        Some(bytes.fold(0, |high, &byte| high << 7 | u64::from(byte & 0x7f)))
    }
}

macro_rules! as_number {
    ($($type:ty: |$number:ident| $back:expr;)*) => {$(
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                (*self as u64).put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                u64::take(input).map(|$number| $back)
            }
        }
    )*};
}

as_number! {
    u8: |number| number as u8;
    u32: |number| number as u32;
    i32: |number| number as i32;
    usize: |number| number as usize;
    bool: |number| number != 0;
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.len().put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..usize::take(input)?).map(|_| T::take(input)).collect()
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|value| value.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        self.as_bytes().to_vec().put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Self::from_utf8(Vec::take(input)?).ok()
    }
}

/// Declares types together with their bytes: a tag for the variant, and then each field in order.
macro_rules! wire {
    () => {};
    ($(#[$meta:meta])* struct $name:ident($type:ty); $($rest:tt)*) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub $type);

        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                self.0.put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Wire::take(input).map(Self)
            }
        }

        wire! { $($rest)* }
    };
    ($(#[$meta:meta])* struct $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty,)* } $($rest:tt)*) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name { $($(#[$doc])* pub $field: $type,)* }

        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(input)?,)* })
            }
        }

        wire! { $($rest)* }
    };
    (
        $(#[$meta:meta])*
        enum $name:ident { $($(#[$doc:meta])* $variant:ident $({ $($field:ident: $type:ty),* })?,)* }
        $($rest:tt)*
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub enum $name { $($(#[$doc])* $variant $({ $($field: $type),* })?,)* }

        const _: () = {
            enum Tag { $($variant,)* }

            impl Wire for $name {
                fn put(&self, out: &mut Vec<u8>) {
                    match self {$(
                        Self::$variant $({ $($field),* })? => {
                            out.push(Tag::$variant as u8);
                            $($($field.put(out);)*)?
                        }
                    )*}
                }

                fn take(input: &mut &[u8]) -> Option<Self> {
                    let tag = *input.split_off_first()?;
                    $(if tag == Tag::$variant as u8 {
                        return Some(Self::$variant $({ $($field: Wire::take(input)?),* })?);
                    })*
                    None
                }
            }
        };

        wire! { $($rest)* }
    };
}

pub(crate) use wire;

#[test]
fn values_come_back_as_they_were_and_a_cut_one_is_none() {
    let value = vec![Some(u64::MAX), None, Some(0), Some(128)];
    let mut bytes = Vec::new();
    value.put(&mut bytes);
    (-14).put(&mut bytes);
    let mut rest = &bytes[..];
    assert_eq!((Wire::take(&mut rest), i32::take(&mut rest)), (Some(value), Some(-14)));
    assert_eq!(Vec::<Option<u64>>::take(&mut &bytes[..7]), None);
}
