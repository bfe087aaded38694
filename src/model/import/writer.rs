//! Writes a GGUF file of version 3, without holding its tensors in memory.

use super::field::Field;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

use super::tensors::Tensor;

const ALIGNMENT: usize = 32;

#[derive(Default)]
struct Header(Vec<u8>);

impl Header {
    fn word(&mut self, number: u32) -> &mut Header {
        self.0.extend(number.to_le_bytes());
        self
    }

    fn size(&mut self, number: usize) -> &mut Header {
        self.0.extend((number as u64).to_le_bytes());
        self
    }

    fn text(&mut self, text: &str) -> &mut Header {
        self.size(text.len()).0.extend(text.as_bytes());
        self
    }

    /// Each value follows GGUF's number for its type; 9 is an array.
    fn field(&mut self, field: &Field) -> &mut Header {
        match field {
            Field::Whole(number) => self.word(4).word(*number),
            Field::Real(number) => self.word(6).word(number.to_bits()),
            Field::Text(text) => self.word(8).text(text),
            Field::Texts(texts) => texts
                .iter()
                .fold(self.word(9).word(8).size(texts.len()), |header, text| {
                    header.text(text)
                }),
            Field::Integers(numbers) => numbers.iter().fold(
                self.word(9).word(5).size(numbers.len()),
                |header, &number| header.word(number as u32),
            ),
            Field::Flag(flag) => {
                self.word(7).0.push(u8::from(*flag));
                self
            }
        }
    }
}

pub fn write(
    path: &Path,
    fields: &[(String, Field)],
    tensors: &[Tensor],
    progress: &mut dyn FnMut(f64),
) -> io::Result<()> {
    let mut header = Header(b"GGUF".to_vec());
    header.word(3).size(tensors.len()).size(fields.len());
    for (key, field) in fields {
        header.text(key).field(field);
    }

    let mut total = 0;
    for tensor in tensors {
        header.text(&tensor.name).word(tensor.shape.len() as u32);
        tensor
            .shape
            .iter()
            .rev()
            .fold(&mut header, |header, &size| header.size(size))
            .word(tensor.stored_as().0)
            .size(total);
        total += tensor.bytes().next_multiple_of(ALIGNMENT);
    }

    header
        .0
        .resize(header.0.len().next_multiple_of(ALIGNMENT), 0);

    let mut out = BufWriter::with_capacity(1 << 20, File::create(path)?);
    let mut written = 0;
    out.write_all(&header.0)?;
    for tensor in tensors {
        tensor.write(&mut out)?;
        out.write_all(
            &[0; ALIGNMENT][..tensor.bytes().next_multiple_of(ALIGNMENT) - tensor.bytes()],
        )?;
        written += tensor.bytes();
        progress(written as f64 / total as f64);
    }

    out.flush()
}
