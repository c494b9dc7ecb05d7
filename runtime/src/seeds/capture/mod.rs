//! What clients sent to a server, from a pcap or pcapng file.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::net::SocketAddr;

use anyhow::{Result, anyhow, bail, ensure};
use etherparse::{EtherType, LaxNetSlice, LaxSlicedPacket, TransportSlice};
use flate2::read::MultiGzDecoder;
use pcap_parser::{Block, Linktype, PcapBlockOwned, PcapError, create_reader};
use spandrel_core::dialogue::MAX_MESSAGES;
use spandrel_core::port::Port;
use spandrel_core::system_test::MAX_TEST_BYTES;

const MAX_DIALOGUES: usize = 1000;
const PORTS_SHOWN: usize = 8;

/// One direction of one connection.
struct Flow {
    from: SocketAddr,
    to: SocketAddr,
    is_udp: bool,
    /// The sequence number of its first byte.
    start: u32,
    /// Its sender began the exchange.
    is_clients: bool,
    /// By their place, each with whether a message ends with it.
    pieces: BTreeMap<u32, (Vec<u8>, bool)>,
}

#[derive(Default)]
struct Traffic {
    flows: Vec<Flow>,
    latest: BTreeMap<(SocketAddr, SocketAddr, bool), usize>,
    /// Packets of which the capture has only a part.
    partial: usize,
}

/// The capture that a file holds, if it does. Wireshark and `tcpdump -z` may have compressed it.
pub(super) fn unpacked(file: &[u8]) -> Result<Option<Cow<'_, [u8]>>> {
    let mut plain = Vec::new();
    // What is no gzip file gives nothing, and one that is cut off gives what it has.
    let _ = MultiGzDecoder::new(file).take(MAX_TEST_BYTES as u64 + 1).read_to_end(&mut plain);
    if !is_capture(&plain) {
        return Ok(is_capture(file).then_some(file.into()));
    }
    ensure!(plain.len() <= MAX_TEST_BYTES, "this capture holds over 16 MiB; filter it down to fewer clients");
    Ok(Some(plain.into()))
}

fn is_capture(bytes: &[u8]) -> bool {
    const MAGICS: [u32; 3] = [0xa1b2_c3d4, 0xa1b2_3c4d, 0x0a0d_0d0a];
    const BYTE_ORDER_MARK: u32 = 0x1a2b_3c4d;
    let has = |at: usize, magic: u32| {
        bytes.get(at..at + 4).is_some_and(|found| found == magic.to_le_bytes() || found == magic.to_be_bytes())
    };
    has(0, MAGICS[0]) || has(0, MAGICS[1]) || has(0, MAGICS[2]) && has(8, BYTE_ORDER_MARK)
}

/// The messages of each client, without repeats. A capture of one server may have another port than `port`.
pub(super) fn dialogues(bytes: &[u8], port: &Port, notes: &mut Vec<String>) -> Result<Vec<Vec<Vec<u8>>>> {
    let Traffic { mut flows, partial, .. } = read(bytes, notes)?;
    flows.retain(|flow| !flow.pieces.is_empty());
    let served: BTreeSet<Port> = flows.iter().filter(|flow| flow.is_clients).map(Flow::port).collect();
    let alike = Vec::from_iter(served.iter().filter(|other| other.takes_datagrams() == port.takes_datagrams()));
    let chosen = match alike[..] {
        _ if flows.iter().any(|flow| flow.port() == *port) => port,
        [only] => {
            notes.push(format!("nothing in it goes to {port}, so what goes to {only} is taken"));
            only
        }
        _ if served.is_empty() => bail!("this capture holds no whole TCP or UDP packet with data"),
        _ => {
            let others = Vec::from_iter(served.iter().take(PORTS_SHOWN).map(Port::to_string)).join(", ");
            bail!("nothing in this capture goes to {port}, only to {others}; filter it down to one server")
        }
    };
    if partial > 0 {
        notes.push(format!("packets that are cut short or in fragments are left out: {partial}"));
    }
    // Where both ends have the port, as with DHCP relays or NTP, only the first to speak is the client.
    flows.retain(|flow| flow.port() == *chosen && (flow.is_clients || flow.from.port() != flow.to.port()));
    let mut seen = BTreeSet::new();
    let mut found: Vec<_> = flows.iter().map(Flow::messages).filter(|one| seen.insert(one.clone())).collect();
    if found.len() > MAX_DIALOGUES || found.iter().any(|messages| messages.len() > MAX_MESSAGES) {
        notes.push(format!("only its first {MAX_DIALOGUES} dialogues are taken, and {MAX_MESSAGES} messages of each"));
    }
    found.truncate(MAX_DIALOGUES);
    found.iter_mut().for_each(|messages| messages.truncate(MAX_MESSAGES));
    if found.is_empty() {
        bail!("this capture holds only replies");
    }
    Ok(found)
}

fn read(bytes: &[u8], notes: &mut Vec<String>) -> Result<Traffic> {
    let damaged = || anyhow!("it begins as a capture does, but its header is damaged");
    let mut reader = create_reader(bytes.len() + 1, bytes).map_err(|_| damaged())?;
    let (mut traffic, mut links, mut read) = (Traffic::default(), Vec::new(), 0);
    loop {
        let (length, block) = match reader.next() {
            Ok(next) => next,
            Err(PcapError::Eof) => break,
            Err(PcapError::Incomplete(_)) if read == bytes.len() => break,
            Err(_) => {
                notes.push("its end is cut off or damaged, and is left out".into());
                break;
            }
        };
        match block {
            PcapBlockOwned::LegacyHeader(header) => links = vec![header.network],
            PcapBlockOwned::Legacy(packet) => traffic.add(links.first(), packet.data)?,
            PcapBlockOwned::NG(Block::SectionHeader(_)) => links.clear(),
            PcapBlockOwned::NG(Block::InterfaceDescription(interface)) => links.push(interface.linktype),
            PcapBlockOwned::NG(Block::EnhancedPacket(packet)) => {
                let data = packet.data.get(..packet.caplen as usize).unwrap_or(packet.data);
                traffic.add(links.get(packet.if_id as usize), data)?;
            }
            PcapBlockOwned::NG(Block::SimplePacket(packet)) => traffic.add(links.first(), packet.data)?,
            PcapBlockOwned::NG(_) => {}
        }
        reader.consume_noshift(length);
        read += length;
    }
    Ok(traffic)
}

/// `None` if the frame is too short for its link's header.
fn sliced<'a>(link: Option<&Linktype>, frame: &'a [u8]) -> Result<Option<LaxSlicedPacket<'a>>> {
    let after = |header: usize| LaxSlicedPacket::from_ip(frame.get(header..)?).ok();
    let cooked = |kind: usize, header: usize| {
        let payload = frame.get(header..)?;
        Some(LaxSlicedPacket::from_ether_type(EtherType(u16::from_be_bytes([frame[kind], frame[kind + 1]])), payload))
    };
    Ok(match link.copied() {
        Some(Linktype::ETHERNET) => LaxSlicedPacket::from_ethernet(frame).ok(),
        Some(Linktype::LINUX_SLL) => cooked(14, 16),
        Some(Linktype::LINUX_SLL2) => cooked(0, 20),
        Some(Linktype::NULL | Linktype::LOOP) => after(4),
        Some(Linktype::RAW | Linktype::IPV4 | Linktype::IPV6) => after(0),
        Some(Linktype(other)) => bail!("its link type, {other}, is not Ethernet, loopback, Linux's `any` or raw IP"),
        None => None,
    })
}

impl Traffic {
    fn add(&mut self, link: Option<&Linktype>, frame: &[u8]) -> Result<()> {
        let Some(packet) = sliced(link, frame)? else { return Ok(()) };
        let (hosts, payload) = match &packet.net {
            Some(LaxNetSlice::Ipv4(ip)) => {
                ([ip.header().source_addr().into(), ip.header().destination_addr().into()], ip.payload())
            }
            Some(LaxNetSlice::Ipv6(ip)) => {
                ([ip.header().source_addr().into(), ip.header().destination_addr().into()], ip.payload())
            }
            _ => return Ok(()),
        };
        if payload.incomplete || payload.fragmented {
            self.partial += 1;
            return Ok(());
        }
        let ends = |from, to| (SocketAddr::new(hosts[0], from), SocketAddr::new(hosts[1], to));
        match &packet.transport {
            Some(TransportSlice::Udp(udp)) if !udp.payload().is_empty() => {
                let pieces = &mut self.flow(ends(udp.source_port(), udp.destination_port()), true, 0, false).pieces;
                pieces.insert(pieces.len() as u32, (udp.payload().into(), true));
            }
            Some(TransportSlice::Tcp(tcp)) => {
                let first = tcp.sequence_number().wrapping_add(tcp.syn().into());
                let flow = self.flow(ends(tcp.source_port(), tcp.destination_port()), false, first, tcp.syn());
                flow.is_clients = if tcp.syn() { !tcp.ack() } else { flow.is_clients };
                let place = first.wrapping_sub(flow.start);
                if !tcp.payload().is_empty() && place as i32 >= 0 {
                    let piece = flow.pieces.entry(place).or_default();
                    if piece.0.len() < tcp.payload().len() {
                        *piece = (tcp.payload().into(), tcp.psh());
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A connection may have the ports of an earlier one.
    fn flow(&mut self, (from, to): (SocketAddr, SocketAddr), is_udp: bool, start: u32, opens: bool) -> &mut Flow {
        let known = self.latest.get(&(from, to, is_udp)).filter(|&&index| !opens || self.flows[index].start == start);
        let index = known.copied().unwrap_or(self.flows.len());
        if index == self.flows.len() {
            let is_clients = !self.latest.contains_key(&(to, from, is_udp));
            self.flows.push(Flow { from, to, is_udp, start, is_clients, pieces: BTreeMap::new() });
            self.latest.insert((from, to, is_udp), index);
        }
        &mut self.flows[index]
    }
}

impl Flow {
    fn port(&self) -> Port {
        if self.is_udp { Port::Udp(self.to.port()) } else { Port::Tcp(self.to.port()) }
    }

    /// TCP marks the end of each of a sender's writes with PSH. What was sent again counts once.
    fn messages(&self) -> Vec<Vec<u8>> {
        let (mut messages, mut end) = (vec![Vec::new()], 0usize);
        for (&place, (bytes, is_last)) in &self.pieces {
            let repeated = if self.is_udp { 0 } else { end.saturating_sub(place as usize) };
            end = end.max(place as usize + bytes.len());
            messages.last_mut().into_iter().for_each(|open| open.extend(bytes.get(repeated..).unwrap_or_default()));
            messages.extend(is_last.then(Vec::new));
        }
        messages.retain(|message| !message.is_empty());
        messages
    }
}

#[cfg(test)]
mod tests;
