use etherparse::PacketBuilder;

use super::*;

/// From or to port 21, with no link header.
fn segment(is_reply: bool, sequence: u32, flags: &str, text: &str) -> Vec<u8> {
    let (from, to) = if is_reply { (21, 40000) } else { (40000, 21) };
    let mut builder = PacketBuilder::ipv4([127, 0, 0, 1], [127, 0, 0, 1], 64).tcp(from, to, sequence, 1000);
    for flag in flags.chars() {
        builder = match flag {
            'S' => builder.syn(),
            'P' => builder.psh(),
            _ => builder.ack(1),
        };
    }
    let mut packet = Vec::new();
    builder.write(&mut packet, text.as_bytes()).unwrap();
    packet
}

fn datagram(from: u16, to: u16, text: &str) -> Vec<u8> {
    let (mut packet, host) = (Vec::new(), std::net::Ipv6Addr::LOCALHOST.octets());
    PacketBuilder::ethernet2([0; 6], [0; 6])
        .ipv6(host, host, 64)
        .udp(from, to)
        .write(&mut packet, text.as_bytes())
        .unwrap();
    packet
}

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn pcap(link: u32, frames: &[Vec<u8>]) -> Vec<u8> {
    let record = |frame: &Vec<u8>| [words(&[0, 0, frame.len() as u32, frame.len() as u32]), frame.clone()].concat();
    words(&[0xa1b2_c3d4, 0x4_0002, 0, 0, 65535, link]).into_iter().chain(frames.iter().flat_map(record)).collect()
}

fn pcapng(link: u32, frames: &[Vec<u8>]) -> Vec<u8> {
    let block = |kind: u32, mut body: Vec<u8>| {
        body.resize(body.len().next_multiple_of(4), 0);
        let length = body.len() as u32 + 12;
        [words(&[kind, length]), body, words(&[length])].concat()
    };
    let head = [block(0x0a0d_0d0a, words(&[0x1a2b_3c4d, 1, !0, !0])), block(1, words(&[link, 0]))];
    let packet = |frame: &Vec<u8>| [words(&[0, 0, 0, frame.len() as u32, frame.len() as u32]), frame.clone()].concat();
    head.into_iter().chain(frames.iter().map(|frame| block(6, packet(frame)))).flatten().collect()
}

fn shown(bytes: &[u8], port: &str) -> Result<Vec<String>> {
    let found = dialogues(&unpacked(bytes)?.unwrap(), &port.parse().unwrap(), &mut Vec::new())?;
    Ok(found.iter().map(|messages| String::from_utf8_lossy(&messages.join(&b'|')).into()).collect())
}

fn session() -> Vec<Vec<u8>> {
    vec![
        segment(false, u32::MAX - 2, "S", ""),
        segment(true, 7, "SA", ""),
        segment(true, 8, "PA", "220 hello"),
        segment(false, 2, "PA", " bob"),
        segment(false, u32::MAX - 1, "A", "USER"),
        segment(false, 2, "PA", " bob"),
        segment(false, 6, "PA", "QUIT"),
        segment(false, 500, "S", ""),
        segment(false, 501, "PA", "HELP"),
    ]
}

#[test]
fn segments_that_are_reordered_or_sent_again_give_the_clients_writes() {
    let cooked = |header: &[u8]| Vec::from_iter(session().iter().map(|packet| [header, packet].concat()));
    let any = [[8, 0].as_slice(), &[0; 18]].concat();
    for capture in
        [pcap(101, &session()), pcapng(101, &session()), pcap(0, &cooked(&[2, 0, 0, 0])), pcapng(276, &cooked(&any))]
    {
        for port in ["21", "2121", "unix:ftp"] {
            assert_eq!(shown(&capture, port).unwrap(), ["USER bob|QUIT", "HELP"]);
        }
    }
}

#[test]
fn a_compressed_capture_is_read_and_any_other_compressed_file_is_a_message() {
    let packed = |bytes: &[u8]| {
        let mut packed = Vec::new();
        flate2::read::GzEncoder::new(bytes, flate2::Compression::fast()).read_to_end(&mut packed).unwrap();
        packed
    };
    assert_eq!(shown(&packed(&pcapng(101, &session())), "21").unwrap(), ["USER bob|QUIT", "HELP"]);
    assert_eq!(unpacked(&packed(b"USER bob")).unwrap(), None);
}

#[test]
fn datagrams_go_by_their_client_and_another_port_is_explained() {
    let frames = [(1000, 53, "a"), (53, 1000, "reply"), (1001, 53, "c"), (1000, 53, "b"), (1002, 123, "time")];
    let capture = pcapng(1, &frames.map(|(from, to, text)| datagram(from, to, text)));
    assert_eq!(shown(&capture, "udp:53").unwrap(), ["a|b", "c"]);
    assert!(shown(&capture, "udp:99").unwrap_err().to_string().contains("only to udp:53, udp:123"));
}

#[test]
fn a_capture_that_is_cut_off_or_damaged_gives_what_it_has_or_an_error() {
    for whole in [pcap(101, &session()), pcapng(101, &session())] {
        assert_eq!(shown(&whole[..whole.len() - 5], "21").unwrap(), ["USER bob|QUIT"]);
        for at in 12..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 0xff;
            for capture in [&whole[..at], &damaged] {
                assert!(shown(capture, "21").map_or(true, |found| !found.is_empty()));
            }
        }
    }
}
